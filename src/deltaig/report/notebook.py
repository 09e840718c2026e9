"""The compact summary that a result shows in Jupyter."""

from deltaig.compare.result import Result
from deltaig.report.contents import tables
from deltaig.report.contents.overview import overview
from deltaig.report.templating import environment

_FEATURES = 5


def render(result: Result) -> str:
    """An HTML fragment with no script, whose styles reach nothing outside it."""
    summary = result.summary
    return (
        environment()
        .get_template("notebook.html")
        .render(
            view=overview(summary),
            features=tables.features(summary, tables.changed(summary.features), _FEATURES),
        )
    )
