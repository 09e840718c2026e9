"""The verdict, and the summaries for the terminal and for Markdown."""

import io
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from support.reports import AWKWARD, Page, audited, awkward, complete, update, wide

import deltaig as dig
from deltaig.compare.catalog import METRICS, Mean, Metric
from deltaig.report import markdown, terminal
from deltaig.report.contents import readings
from deltaig.report.contents.overview import overview

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def printed(result, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(terminal.render(result))
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("limits", "label", "tone"),
    [
        (None, "Review before release", "bad"),
        ({"jsd": {"max": 1}}, "Policy passed, with alarms", "warn"),
        ({"jsd": {"max": 0}}, "Policy failed", "bad"),
        ({"rmse_b": {"max": 1}}, "Policy could not be checked", "bad"),
    ],
)
def test_the_verdict_follows_the_policy_and_the_alarms(limits, label, tone):
    policy = limits and complete().check({"limits": limits})
    verdict = overview(complete().summary.model_copy(update={"policy": policy})).verdict
    assert (verdict.label, verdict.tone) == (label, tone)


def test_a_harmless_retrain_is_within_noise_only_if_there_are_twins():
    a, _, X, y = update("regression")
    b, *twins = dig.retrain(a, X, y, 6)
    labels = [
        overview(dig.audit(a, b, X, y, twins=given, n_jobs=1).summary).verdict.label
        for given in (twins, None)
    ]
    assert labels == ["Within retraining noise", "B differs from A"]


def test_better_and_worse_follow_each_metric_s_own_direction():
    a, b, X, y = update("regression")
    for result, word in ((audited("regression"), "worse"), (dig.audit(b, a, X, y), "better")):
        lines = overview(result.summary).performance.lines
        assert {line[0].text: line[-1].text for line in lines} == dict.fromkeys(
            ["RMSE", "MAE", "R²"], word
        )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_every_metric_has_a_reading_and_no_score_is_a_percentage(task):
    lines = {line[0].detail: line for line in readings.suite(audited(task).summary).lines}
    assert list(lines) == [key for key, metric in METRICS.items() if metric.kind != "performance"]
    assert all(line[-1].text.endswith(".") for line in lines.values())
    for key in ("baseline_shift", "score_change", "delta_l1", "dce"):
        shown = float(lines[key][1].text.replace("−", "-"))
        assert shown == pytest.approx(audited(task).metrics[key], rel=5e-3)


def test_the_terminal_ends_on_the_verdict():
    last = printed(complete(), 100).splitlines()[-24:]
    assert any("Policy failed" in line for line in last)
    assert any(complete().findings[0].text[:40] in line for line in last)


@pytest.mark.parametrize("width", [60, 80, 200])
def test_the_terminal_cuts_nothing_off(width):
    for result in (complete(), wide()):
        text = printed(result, width)
        assert "…" not in text and max(map(len, text.splitlines())) <= min(width, 100)


def test_the_terminal_reads_no_markup_and_passes_on_no_control_character():
    summary = awkward().summary
    text = printed(awkward(), 100)
    assert [f.feature for f in summary.features[:5] if f.feature not in text] == []
    hostile = summary.model_copy(update={"notes": ["[/red] :smile: \x1b]0;title\x07\r"]})
    assert "[/red] :smile: \\x1b]0;title\\x07\\r" in printed(replace(awkward(), summary=hostile))


def test_markdown_shows_names_as_typed_in_whole_tables():
    page = Page(GITHUB.render(markdown.render(awkward())))
    assert [name for name in AWKWARD if name not in page.text] == []
    assert not {"script", "a", "em", "img"} & {tag for tag, _ in page.tags}


def test_any_text_survives_markdown():
    pieces = [
        *"\\`*_[]()<>&|~$#!+-.:@=1ab ",
        "&lt;",
        "<b>",
        "<!--",
        "1. ",
        "12) ",
        "---",
        "http://",
        "a@b.c",
    ]
    rng = np.random.default_rng(0)
    for _ in range(600):
        text = " ".join("".join(rng.choice(pieces, rng.integers(1, 6))).split()) or "a"
        for frame in ("| h |\n|---|\n| {} |", "- {}"):
            page = Page(GITHUB.render(frame.format(markdown.escape(text))))
            assert page.text.strip().removeprefix("h\n").strip() == text
            assert len(page.tags) == (7 if "|" in frame else 2), text


def test_markdown_leaves_ordinary_text_alone_and_mentions_nobody():
    ordinary = "late_fees < 30 and job = part-time & more (+0.5)"
    assert markdown.escape(ordinary) == ordinary
    assert all(text not in markdown.escape(text) for text in ("@team", "#12", ":smile:", "$x$ "))


def test_markdown_fits_a_pull_request():
    for result in (complete(), wide(), wide(100)):
        text = markdown.render(result)
        assert text.startswith("## Model audit: ") and len(text) < 15_000
        assert markdown.escape(result.findings[0].text) in text


def test_a_new_metric_takes_one_entry_and_earlier_results_still_report(monkeypatch):
    earlier = audited("regression")
    largest = Mean(lambda pair: pair.change.max(axis=1))
    monkeypatch.setitem(METRICS, "delta_max", Metric("ΔMax", "max {|Δφ|}", mean=largest))
    later = dig.audit(*update("regression"), n_jobs=1)
    assert later.metrics["delta_max"] == pytest.approx(abs(later.delta.values).max(axis=1).mean())
    assert "max {|Δφ|}." in later.to_html() and "ΔMax" in markdown.render(later)
    assert "ΔMax" not in earlier.to_html() + markdown.render(earlier)
