"""`deltaig study`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from deltaig.cli.console import say, stderr
from deltaig.cli.failures import COULD_NOT_RUN
from deltaig.errors import InputError


def study(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the tables, manifest and figures go.")
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Experiments in Delta-Audit's YAML. By default, its own 45."),
    ] = None,
    protocol: Annotated[
        str,
        Option(metavar="NAME", help="audit, for fixed scores and IG, or published, the paper's."),
    ] = "audit",
    quick: Annotated[bool, Option("--quick", help="Run the first experiment only.")] = False,
    results: Annotated[
        Path | None,
        Option(
            "--from", metavar="DIR", help="Make figures and headlines from these results, no rerun."
        ),
    ] = None,
    n_jobs: Annotated[
        int | None, Option(metavar="N", help="Processes; one for every core by default.")
    ] = None,
) -> None:
    """Run the Delta-Audit study of 45 model updates, or your own in the same layout."""
    out = out or results
    if out is None:
        raise InputError("Say where the results go with --out DIR.")
    if results is not None and (config is not None or quick):
        raise InputError("--from runs no experiment. Leave out --config and --quick.")

    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    from deltaig.study import commands
    from deltaig.study.config import read_config
    from deltaig.study.headlines import headlines, label

    if results is not None:
        found = commands.redraw(results, out)
    else:
        wanted = read_config(config)
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(
            *columns, console=stderr, transient=True, disable=not stderr.is_terminal
        ) as bar:
            task = bar.add_task("Reading data", total=None)

            def advance(stage: str, done: int, total: int) -> None:
                bar.update(task, description=stage, completed=done, total=total)

            chosen = wanted.first_experiment() if quick else wanted
            found = commands.conduct(chosen, out, protocol, n_jobs, advance)
    say("\n".join([*headlines(found), f"Saved in {out}"]))
    for note in found.manifest.get("warnings", ()):
        say(f"Warning in {label(note)}: {note['warning']}", stderr, "yellow")
    for failure in found.failures:
        say(f"Failed: {label(failure)}. {failure['cause']}", stderr, "red")
    if found.failures and results is None:
        raise Exit(COULD_NOT_RUN)
