"""`deltaig audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from deltaig.cli import options
from deltaig.cli.console import progress_bar, say, stdout
from deltaig.cli.failures import NOT_PASSED
from deltaig.cli.options import RUNNING, SCORES

VERDICT = "Verdict"


def audit(
    model_a: Annotated[Path, Argument(help="The saved model that is in use.")],
    model_b: Annotated[Path, Argument(help="The saved model that would replace it.")],
    data: options.Data,
    target: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The column of labels. Repeat for several outputs."),
    ] = None,
    baseline: options.Baseline = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML policy, which sets the exit status.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A folder for the result and its report.")
    ] = None,
    allow_pickle: options.AllowPickle = False,
    no_rows: options.NoRows = False,
    twins: Annotated[
        list[Path] | None,
        Option(
            "--twins",
            "--twin",
            metavar="MODEL",
            help="A harmless retrain of A, for the noise floor. Repeat for more.",
            rich_help_panel=VERDICT,
        ),
    ] = None,
    segment_by: Annotated[
        list[str] | None,
        Option(
            metavar="COL", help="A column to report by. Repeat for more.", rich_help_panel=VERDICT
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="The probability at which to decide.", rich_help_panel=VERDICT),
    ] = None,
    relevant: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="A feature that COΔF counts. Repeat for more.",
            rich_help_panel=VERDICT,
        ),
    ] = None,
    top_k: Annotated[
        int, Option(metavar="K", min=1, help="The k of the top-k metrics.", rich_help_panel=VERDICT)
    ] = 10,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, ig, shapley or occlusion.", rich_help_panel=SCORES)
    ] = "auto",
    units: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="standardized, to compare scores in different units.",
            rich_help_panel=SCORES,
        ),
    ] = None,
    anchor: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS",
            help="Compare one output: predicted, true or a class. Give two classes for a pair.",
            rich_help_panel=SCORES,
        ),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option(
            "--classes",
            "--class",
            metavar="LABEL",
            help="What a model's classes 0, 1, ... stand for. Repeat for each, in that order.",
            rich_help_panel=SCORES,
        ),
    ] = None,
    probability_floor: options.ProbabilityFloor = None,
    output_kind: options.OutputKind = None,
    fallback: options.Fallback = None,
    permutations: options.Permutations = None,
    tolerance: options.Tolerance = None,
    groups: options.Groups = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    seed: options.Seed = 0,
    batch_rows: options.BatchRows = None,
    n_jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A Dask scheduler to work on.", rich_help_panel=RUNNING),
    ] = None,
) -> None:
    """Compare two saved models on a table: what changed, for whom, and did it help."""
    with progress_bar() as progress:
        from deltaig.from_files.audit import audit_files
        from deltaig.report import terminal
        from deltaig.tables.files.opening import Format

        result = audit_files(
            model_a,
            model_b,
            data,
            target or (),
            form=Format(decimal, encoding, sheet),
            allow_pickle=allow_pickle,
            baseline=baseline,
            twins=twins or (),
            policy=policy,
            out=out,
            report_rows=not no_rows,
            scheduler=scheduler,
            progress=progress,
            segment_by=segment_by,
            threshold=threshold,
            relevant=relevant,
            top_k=top_k,
            method=method,
            units=units,
            anchor=anchor and (anchor[0] if len(anchor) == 1 else tuple(anchor)),
            classes=classes or None,
            probability_floor=probability_floor,
            output_kind=output_kind,
            fallback=fallback,
            permutations=permutations,
            tolerance=tolerance,
            groups=options.parse_groups(groups),
            id_column=id_column,
            seed=seed,
            batch_rows=batch_rows,
            n_jobs=n_jobs,
        )
    stdout.print(terminal.render(result))
    if out is None:
        say("Nothing was saved. Add --out DIR for the report and the rows.")
    else:
        say(f"Saved in {out}. The report is {out / 'report.html'}")
    if result.summary.policy is not None and not result.summary.policy.passed:
        raise Exit(NOT_PASSED)
