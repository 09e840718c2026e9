"""The summary that the command line prints."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.constrain import Constrain
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from deltaig.compare.result import Result
from deltaig.report.contents import tables
from deltaig.report.contents.overview import NO_LABELS, Overview, Statement, overview
from deltaig.report.contents.provenance import method_in_words
from deltaig.report.contents.readings import headline_metrics
from deltaig.report.contents.sheet import Sheet
from deltaig.text import count, visible

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "quiet": "dim", "plain": ""}
_WIDEST = 100
_FINDINGS, _FEATURES, _SEGMENTS, _RULES = 4, 5, 3, 20


def render(result: Result) -> RenderableType:
    """The figures first and the verdict last, where it stays on the screen."""
    summary = result.summary
    view = overview(summary)
    changed = tables.changed(summary.features)
    segments = {segment.rule: segment for segment in reversed(tables.found(summary))}
    ranked = [segment for segment in tables.found(summary) if segments[segment.rule] is segment]
    notes = [_text(note, "dim") for note in view.notes]
    sections: list[tuple[str, RenderableType | Sheet | None]] = [
        ("Performance", view.performance or _text(NO_LABELS, "dim")),
        ("Most changed features", tables.features(summary, changed, _FEATURES)),
        ("Segments", tables.segments(ranked[:_SEGMENTS])),
        ("Notes", Group(*notes) if notes else None),
        ("Policy", tables.policy(summary, _RULES)),
    ]
    facts = [
        ("Model A", view.models[0]),
        ("Model B", view.models[1]),
        ("Data", view.scope),
        ("Method", method_in_words(summary)),
        ("Reference", view.reference),
        ("Metrics", headline_metrics(summary)),
    ]
    parts: list[RenderableType] = [_pairs(facts)]
    for title, body in sections:
        if isinstance(body, Sheet):
            body = _Table(body) if body else None
        if body is not None:
            parts += [Text(), _text(title, "bold"), Padding(body, (0, 0, 0, 2), expand=False)]
    return Constrain(Group(*parts, Text(), _verdict(view)), _WIDEST)


def _verdict(view: Overview) -> Panel:
    style = _STYLES[view.verdict.tone]
    figures = Table.grid(Column(), Column(justify="right"), padding=(0, 2))
    for figure in view.figures:
        figures.add_row(
            _text(figure.label), _text(figure.text, "bold"), _text(figure.detail, "dim")
        )
    return Panel(
        Group(_text(view.verdict.text), Text(), figures, Text(), _findings(view.findings)),
        title=_text(view.verdict.label, f"bold {style}"),
        title_align="left",
        border_style=style or "none",
    )


def _text(text: str, style: str = "") -> Text:
    """A `Text` is never read as markup, and folding loses no character of a long name."""
    return Text(visible(text), style=style, overflow="fold")


def _pairs(pairs: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    for label, text in pairs:
        grid.add_row(_text(label, "dim"), _text(text))
    return grid


def _findings(findings: list[Statement]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    for finding in findings[:_FINDINGS]:
        grid.add_row(_text(finding.label, f"bold {_STYLES[finding.tone]}"), _text(finding.text))
    if len(findings) > _FINDINGS:
        rest = count(len(findings) - _FINDINGS, "more finding")
        grid.add_row("", _text(f"The report has {rest}.", "dim"))
    return grid


@dataclass(frozen=True)
class _Table:
    """A sheet that gives up its minor columns before it folds any text."""

    sheet: Sheet

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        shown, unlimited = self.sheet, options.update_width(10_000)
        for at in reversed(range(len(shown.headings))):
            too_wide = console.measure(_table(shown), options=unlimited).maximum > options.max_width
            if too_wide and shown.headings[at].minor:
                shown = shown.keeping([other != at for other in range(len(shown.headings))])
        yield _table(shown)
        if self.sheet.note:
            yield _text(self.sheet.note, "dim")


def _table(sheet: Sheet) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in sheet.headings:
        table.add_column(
            _text(heading.text),
            justify="right" if heading.numeric else "left",
            no_wrap=heading.numeric,
        )
    for line in sheet.lines:
        table.add_row(*(_text(cell.text, _STYLES[cell.tone]) for cell in line))
    return table
