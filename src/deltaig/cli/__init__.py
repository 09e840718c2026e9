"""The command line: argument handling only."""

import atexit
import gc

from deltaig.cli.app import app


def main(arguments: list[str] | None = None) -> None:
    """Run `deltaig`, and exit with 0 (done), 1 (the policy did not pass) or 2 (could not run)."""
    # Python would spend a quarter of a small audit's time looking for garbage among the libraries'
    # objects: several times as they load, and again at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    app(arguments, prog_name="deltaig")
