import subprocess
import sys

KERNEL = """
from deltaig.attribution.compiling import kernel
from shop.prices import PRICE

@kernel
def total(count):
    return count * PRICE
"""


def test_a_cached_kernel_follows_a_change_in_a_file_that_it_imports(tmp_path):
    package = tmp_path / "shop"
    package.mkdir()
    (package / "till.py").write_text(KERNEL)

    def run(price):
        (package / "prices.py").write_text(f"PRICE = {price}\n")
        script = "from shop.till import total; print(total(2), len(total.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()

    assert [run(3), run(3), run(40)] == [[b"6", b"0"], [b"6", b"1"], [b"80", b"0"]]
