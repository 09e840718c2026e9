"""Options that several commands share. Each is named after its Python keyword."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deltaig.errors import InputError

READING, SCORES, RUNNING = "Reading files", "Scores and method", "Running"

Data = Annotated[
    str, Argument(help="A CSV, TSV, Parquet or xlsx file, a Parquet folder, or a quoted glob.")
]
SavedAudit = Annotated[Path, Argument(metavar="DIR", help="A folder that `audit --out` wrote.")]
Baseline = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="A table of reference rows, or mean, median or zero. By default, 64 rows of DATA.",
    ),
]
AllowPickle = Annotated[
    bool,
    Option("--allow-pickle", help="Load pickle and joblib files, which can run any code."),
]
NoRows = Annotated[
    bool, Option("--no-report-rows", help="Leave row-level data out of report.html.")
]

IdColumn = Annotated[
    str | None,
    Option(
        "--id-column",
        "--id",
        metavar="COL",
        help="A column to carry into the rows that are written.",
        rich_help_panel=READING,
    ),
]
Decimal = Annotated[
    str | None,
    Option(metavar=".|,", help="The decimal mark, if it is ambiguous.", rich_help_panel=READING),
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The encoding of text files.", rich_help_panel=READING)
]
Sheet = Annotated[
    str | None,
    Option(metavar="NAME", help="The workbook's sheet, if several fit.", rich_help_panel=READING),
]

ProbabilityFloor = Annotated[
    float | None,
    Option(
        metavar="P",
        help="The least probability, for models that can predict 0.",
        rich_help_panel=SCORES,
    ),
]
OutputKind = Annotated[
    str | None,
    Option(metavar="KIND", help="regression or classification.", rich_help_panel=SCORES),
]
Fallback = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="finite_difference, for a smooth model with no route.",
        rich_help_panel=SCORES,
    ),
]
Permutations = Annotated[
    int | None,
    Option(metavar="N", help="The budget for sampled Shapley values.", rich_help_panel=SCORES),
]
Tolerance = Annotated[
    float | None,
    Option(
        metavar="T", help="The relative error that quadrature must meet.", rich_help_panel=SCORES
    ),
]
Groups = Annotated[
    list[str] | None,
    Option(
        "--groups",
        "--group",
        metavar="NAME=COL,COL",
        help="A named set of columns. Repeat for more.",
        rich_help_panel=SCORES,
    ),
]

Seed = Annotated[
    int, Option(metavar="N", min=0, help="The seed of all sampling.", rich_help_panel=RUNNING)
]
BatchRows = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        help="Rows in memory at a time. It changes no result.",
        rich_help_panel=RUNNING,
    ),
]
Jobs = Annotated[
    int | None,
    Option(
        "--n-jobs", metavar="N", help="Threads; every core by default.", rich_help_panel=RUNNING
    ),
]


def parse_groups(texts: list[str] | None) -> dict[str, list[str]] | None:
    groups: dict[str, list[str]] = {}
    for text in texts or ():
        name, _, members = text.partition("=")
        if not (name and members):
            raise InputError(f"--groups takes NAME=COL,COL, as in money=income,debt, not {text!r}.")
        groups.setdefault(name, []).extend(member.strip() for member in members.split(","))
    return groups or None
