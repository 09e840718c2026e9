"""The command line: argument handling only."""

import atexit
import gc

from deltaig.cli.app import app


def main(arguments: list[str] | None = None) -> None:
    """Run `deltaig`, and exit with 0 (done), 1 (the policy did not pass) or 2 (could not run)."""
    # Python would spend a sixth of a small audit's time collecting the libraries' objects at exit.
    atexit.register(gc.freeze)
    app(arguments, prog_name="deltaig")
