"""The commands. Each imports the library inside its body, so that `--help` stays quick."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from deltaig import __version__
from deltaig.cli.audit import audit
from deltaig.cli.demo import demo
from deltaig.cli.explain import explain
from deltaig.cli.failures import guarded
from deltaig.cli.saved import check, report
from deltaig.cli.study import study

COMMANDS: list[Callable[..., None]] = [audit, explain, check, report, study, demo]


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        """Typer would show a type after each flag, as if it took a value."""
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Group(TyperGroup, _Command):
    pass


app = typer.Typer(
    cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for command in COMMANDS:
    app.command(cls=_Command)(guarded(command))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"deltaig {__version__}")
        raise typer.Exit


@app.callback()
def deltaig(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Audit a model update: what changed, through which features, for whom, and did it help.

    Exit status: 0 done and passed, 1 the policy failed or could not be checked, 2 could not run.
    """
