"""A study from its configuration to its folder, and the same folder's figures once more."""

from collections.abc import Callable
from pathlib import Path

from deltaig.disk import require_replaceable, write_ours
from deltaig.study.config import Config
from deltaig.study.figures import FIGURES, draw_figures
from deltaig.study.plan import make_plan
from deltaig.study.results import TABLES, Results, read_results
from deltaig.study.run import run_study


def conduct(
    config: Config,
    out: Path,
    protocol: str = "audit",
    n_jobs: int | None = None,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Results:
    """Check everything, run the experiments, and save. The tables do not wait for the figures."""
    names = [*TABLES, *FIGURES]
    require_replaceable(out, names)
    results = run_study(make_plan(config), protocol, n_jobs, progress)
    write_ours(out, results.files(config.output_settings), outdated=names)
    write_ours(out, draw_figures(results), outdated=FIGURES)
    return results


def redraw(folder: Path, out: Path) -> Results:
    results = read_results(folder)
    require_replaceable(out, FIGURES)
    write_ours(out, draw_figures(results), outdated=FIGURES)
    return results
