"""`summary.md`: short enough to paste into a pull request, and with no single row in it."""

import re

from deltaig.compare.result import Result
from deltaig.report.contents import tables
from deltaig.report.contents.overview import NO_LABELS, overview
from deltaig.report.contents.provenance import facts, method_in_words
from deltaig.report.contents.readings import suite
from deltaig.report.contents.sheet import Cell, Sheet
from deltaig.report.privacy import without_rows
from deltaig.text import count, visible

_FINDINGS, _FEATURES, _SEGMENTS, _RULES = 8, 8, 5, 30

# Only what would be read as markup is escaped, so that `late_fees` and `age < 30` stay legible.
_PUNCTUATION = re.compile(
    r"""[\\`*\[\]|~$]
    | (?<![^\W_])_ | _(?![^\W_])                  # emphasis, unless inside a word
    | :(?=//) | (?<=www)\.                        # a bare address
    """,
    re.VERBOSE,
)
# What would start a quote, a list, a heading or a rule.
_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=>|[-+#]+(?: |$)))")
_ENTITY_OR_TAG = re.compile(r"&(?=#?\w+;)|<(?=[^\s=\d])|<(?=\S*@)")
# A code host would turn these into a mention, a link to an issue or an emoji.
_SHORTHAND = re.compile(r"@(?=\w)|(?<!&)#(?=\d)|(?<!\w):(?=[\w+-]+:)")


def render(result: Result) -> str:
    summary = without_rows(result.summary)
    view = overview(summary)
    a, b = map(escape, view.models)
    findings = [f"- **{f.label}:** {escape(f.text)}" for f in view.findings[:_FINDINGS]]
    if len(view.findings) > _FINDINGS:
        findings.append(
            f"- The report has {count(len(view.findings) - _FINDINGS, 'more finding')}."
        )
    figures = " · ".join(f"{f.label} **{f.text}** ({f.detail})" for f in view.figures)
    changed = tables.changed(summary.features)
    provenance = [
        f"- **{fact.label}:** {escape(fact.text)}" + f" `{fact.detail}`" * bool(fact.detail)
        for fact in facts(summary)
    ]
    blocks = [
        f"## Model audit: {view.verdict.label}",
        escape(view.verdict.text),
        f"**A:** {a} → **B:** {b}  \n{escape(view.scope)} · {method_in_words(summary)}",
        figures,
        _section("Findings", "\n".join(findings)),
        _section("Policy", _table(tables.policy(summary, _RULES))),
        _section("Performance", _table(view.performance) or NO_LABELS),
        _section("Most changed features", _table(tables.features(summary, changed, _FEATURES))),
        _section("Segments", _table(tables.segments(tables.found(summary)[:_SEGMENTS]))),
        _section("Notes", "\n".join(f"- {escape(note)}" for note in view.notes)),
        _folded("All metrics", _table(suite(summary))),
        _folded("Provenance", "\n".join(provenance)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    """Markdown that shows as this very text, in a paragraph, a list or a table."""
    text = _PUNCTUATION.sub(r"\\\g<0>", visible(text))
    text = _BLOCK.sub(r"\1\\", text)
    text = _ENTITY_OR_TAG.sub(lambda found: "&amp;" if found[0] == "&" else "&lt;", text)
    return _SHORTHAND.sub(r"\g<0><!---->", text)


def _section(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def _folded(title: str, body: str) -> str:
    return f"<details>\n<summary>{title}</summary>\n\n{body}\n\n</details>"


def _table(sheet: Sheet) -> str:
    if not sheet:
        return ""
    lines = [
        [escape(heading.text) for heading in sheet.headings],
        ["--:" if heading.numeric else "---" for heading in sheet.headings],
        *([_cell(cell) for cell in line] for line in sheet.lines),
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{table}\n\n{escape(sheet.note)}".rstrip()


def _cell(cell: Cell) -> str:
    return f"**{escape(cell.text)}**" if cell.tone == "bad" else escape(cell.text)
