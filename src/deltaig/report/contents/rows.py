"""The list of the most changed rows, and each one's waterfall."""

from typing import Any

import pandas as pd

from deltaig.compare.result import Excerpt, Result
from deltaig.report.charts.outputs import shown_weights
from deltaig.report.charts.shapes import Bars
from deltaig.report.charts.waterfalls import from_a_to_b
from deltaig.report.contents.sheet import Cell, Heading, Sheet, sheet
from deltaig.text import largest, number, shorten, signed

_OUTCOMES = {"fix": Cell("fixed", "good"), "regression": Cell("broken", "bad")}


def most_changed(result: Result) -> tuple[Sheet, list[Bars]]:
    """One line and one waterfall for each row whose explanation or score changed."""
    excerpt, source = result.most_changed, result.provenance
    lines = {
        at: line
        for at, line in enumerate(excerpt.rows.to_dict("records"))
        if line["delta_l1"] or line["abs_delta_score"]
    }
    change = largest(line["delta_score"] for line in lines.values())
    whole = largest(line["delta_l1"] for line in lines.values())
    charts = waterfalls(result, excerpt)
    decided = source.task == "multiclass" and source.anchor is None  # Then the output is B's class.
    headings = [
        Heading("Row"),
        Heading(shorten(source.id_column or "", 40), numeric=False),
        Heading("Output" if source.task == "regression" else "Score of", numeric=False, minor=True),
        Heading("A", minor=True),
        Heading("B", minor=True),
        Heading("B − A"),
        Heading("ΔL1", minor=True),
        Heading("Decision", numeric=False, minor=True),
        Heading("Label", numeric=source.task == "regression", minor=True),
        Heading("Outcome", numeric=False, minor=True),
        Heading("Main reasons", numeric=False),
    ]
    cells: list[list[Cell | str]] = [
        [
            Cell(str(line["row"]), order=line["row"]),
            _identifier(line.get(source.id_column)),
            "" if decided else _value(line.get("output")),
            Cell(number(line["score_a"], change), order=line["score_a"]),
            Cell(number(line["score_b"], change), order=line["score_b"]),
            Cell(signed(line["delta_score"], change), order=line["delta_score"]),
            Cell(number(line["delta_l1"], whole), order=line["delta_l1"]),
            _decision(line),
            _label(line.get("label"), change if source.task == "regression" else None),
            _OUTCOMES.get(_value(line.get("outcome")), Cell(_value(line.get("outcome")), "quiet")),
            _reasons(charts[at]),
        ]
        for at, line in lines.items()
    ]
    return sheet(headings, cells), [charts[at] for at in lines]


def waterfalls(result: Result, excerpt: Excerpt, most: int = 7) -> list[Bars]:
    """Each row's way from A's score to B's."""
    weights = shown_weights(excerpt)
    return [
        from_a_to_b(excerpt, at, weights[at], _title(result, line), most)
        for at, line in enumerate(excerpt.rows.to_dict("records"))
    ]


def _title(result: Result, line: dict[Any, Any]) -> str:
    title = f"Row {line['row']}"
    if identifier := _identifier(line.get(result.provenance.id_column)):
        title += f" ({identifier})"
    output = _value(line.get("output"), 140)
    return f"{title}, score of {output}" if output else title


def _value(value: Any, most: int = 60) -> str:
    return "" if pd.isna(value) else shorten(value, most)


def _identifier(value: Any) -> str:
    """An ID keeps every digit, even if gaps made its column one of floats."""
    return _value(int(value) if isinstance(value, float) and value.is_integer() else value)


def _label(value: Any, size: float | None) -> Cell:
    if size is None or pd.isna(value):
        return Cell(_identifier(value))
    return Cell(number(value, size), order=value)


def _decision(line: dict[Any, Any]) -> Cell:
    a, b = _value(line.get("decision_a")), _value(line.get("decision_b"))
    return Cell(f"{a} → {b}") if line.get("flip") else Cell(a, "quiet")


def _reasons(waterfall: Bars) -> Cell:
    """The waterfall's first features, which are the lines that come with a value."""
    reasons = [f"{line.label} {line.bars[0].text}" for line in waterfall.lines if line.remark]
    return Cell("".join(reasons[:1]), detail=", ".join(reasons[1:3]))
