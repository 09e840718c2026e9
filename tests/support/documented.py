"""The examples in the README and the docs."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(page, language="sh"):
    """The arguments of each `deltaig` command, as a shell in the current folder would give them."""
    script = "".join(blocks(page, language)).replace("\\\n", "")
    lines = re.findall(r"^ *deltaig (.*)", script, re.M)
    printed = (subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"]) for line in lines)
    return [words.decode().splitlines() for words in printed]
