"""The Jinja environment of the report and of the notebook's summary."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from deltaig.report.charts import svg
from deltaig.report.charts.shapes import COLOURS
from deltaig.text import visible


@cache
def environment() -> Environment:
    """Whatever a template prints is escaped, and its control characters are spelled out."""
    templates = Environment(
        loader=PackageLoader("deltaig.report"),
        autoescape=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(colours=COLOURS, at=svg.at, marks=svg.marks, path=svg.path)
    templates.filters["kind"] = lambda value: type(value).__name__
    templates.filters["longest"] = lambda texts: max(texts, key=len, default="")
    templates.filters["breakable"] = _breakable
    return templates


def _breakable(text: str) -> str:
    """A long name breaks after an underscore sooner than in the middle of a word."""
    return Markup("_<wbr>").join(visible(text).split("_")) if len(text) > 28 else text
