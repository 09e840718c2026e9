"""Run the speed benchmarks, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

NAMES = (
    "trees",
    "smooth",
    "frameworks",
    "sampling",
    "audit",
    "cost",
    "grid",
    "scale",
    "study",
    "agreement",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
