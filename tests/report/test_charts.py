"""The numbers behind the charts, against the result's own tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from support.reports import audited, complete, update, wide

import deltaig as dig
from deltaig.report.charts import clouds, decisions, features, scores
from deltaig.report.charts.dependence import dependence
from deltaig.report.contents.rows import waterfalls


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("binary", {}),
        ("binary", {"units": "standardized"}),
        ("regression", {}),
        ("regression", {"method": "occlusion"}),
        ("multiclass", {}),
        ("multiclass", {"anchor": "true"}),
        ("multiclass", {"anchor": "mid"}),
        ("multiclass", {"anchor": ("top", "low")}),
    ],
)
def test_a_waterfall_leads_from_a_to_b_without_a_gap(task, options):
    result = audited(task, **options)
    charts = waterfalls(result, result.most_changed, most=2)
    for chart, line in zip(charts, result.most_changed.rows.itertuples(), strict=True):
        starts, ends = np.array([(one.bars[0].start, one.bars[0].end) for one in chart.lines]).T
        assert [ends[0], ends[-1]] == pytest.approx([line.score_a, line.score_b])
        assert ends[1] - starts[1] == pytest.approx(line.shift)
        assert starts[1:] == pytest.approx(ends[:-1])


def test_a_waterfall_names_the_row_s_own_reason_and_value():
    result = complete()
    line, step = (
        result.most_changed.rows.iloc[0],
        waterfalls(result, result.most_changed)[0].lines[2],
    )
    assert step.label == line.reason_1 == "job"
    assert step.remark == f"= {update('binary')[2].job[line.row]}"
    assert step.bars[0].end - step.bars[0].start == pytest.approx(line.reason_1_delta)


def test_change_has_each_feature_with_its_limit_and_then_the_shift():
    result = complete()
    *lines, shift = features.change(result.summary).lines
    table = result.features
    assert [line.label for line in lines] == list(table.index)
    assert [line.bars[0].end for line in lines] == list(table.mean_abs_delta)
    assert [line.limit for line in lines] == list(table.noise_limit)
    assert [line.bars[0].colour == "change" for line in lines] == list(table.above_noise)
    assert shift.bars[0].end == abs(result.metrics["baseline_shift"])


def test_a_small_change_above_noise_is_not_cut_from_the_chart():
    summary = complete().summary
    *larger, last = summary.features
    marked = [one.model_copy(update={"above_noise": one is last}) for one in (*larger, last)]
    chart = features.change(summary.model_copy(update={"features": marked}), most=2)
    assert [line.label for line in chart.lines[:2]] == [larger[0].feature, last.feature]


@pytest.mark.parametrize("options", [{}, {"method": "occlusion"}])
def test_the_bars_of_the_loss_add_up_to_its_change(options):
    result = audited("binary", **options)
    *parts, whole = (line.bars[0].end for line in features.loss(result.summary, most=2).lines)
    change = result.metrics["log_loss_b"] - result.metrics["log_loss_a"]
    assert [sum(parts), whole] == pytest.approx([change, change])


@pytest.mark.parametrize("anchor", [None, ("top", "low")])
def test_categories_show_their_mean_contributions(anchor):
    result = audited("multiclass", anchor=anchor)
    chart = dependence(result, "job", None if anchor else "mid")
    for at, side in enumerate((result.a, result.b)):
        phi = side.contrast(*anchor).to_frame().job if anchor else side.to_frame().job["mid"]
        means = phi.groupby(update("multiclass")[2].job).mean().to_dict()
        assert {line.label: line.bars[at].end for line in chart.lines} == pytest.approx(means)


def test_gaps_have_a_place_of_their_own():
    result = audited("binary")
    chart, gaps = dependence(result, "income"), update("binary")[2].income.isna()
    place = next(place for place, text in chart.x.ticks.items() if text == "missing")
    marks = {series.colour: series for series in chart.series if series.shape == "marks"}
    assert marks["a"].x[0] < place < marks["b"].x[0]
    assert marks["b"].y[0] == pytest.approx(result.b.to_frame().income[gaps].mean())


def test_every_mean_rests_on_ten_rows():
    rng = np.random.default_rng(0)
    for rows in (9, 10, 19, 35, 400):
        for x in (rng.normal(size=rows), rng.geometric(0.5, rows).astype(float)):
            for row in rng.choice(rows, 5):
                # The mean of one row's indicator is one over the size of its bin.
                found = clouds.means(x, np.arange(rows) == row, "a").y
                assert found.max(initial=0) <= 1 / 10
                assert found.any() == (rows >= 10)


def test_matrices_have_the_first_named_down_and_the_second_across():
    result = audited("multiclass")
    rows = result.rows
    for chart, down, across in (
        (decisions.flips(result.summary), rows.decision_a, rows.decision_b),
        (decisions.confusion(result.summary, "A"), rows.label, rows.decision_a),
        (decisions.confusion(result.summary, "B"), rows.label, rows.decision_b),
    ):
        expected = pd.crosstab(down, across).loc[chart.labels, chart.labels]
        assert chart.counts == expected.to_numpy().tolist()


def test_many_classes_are_cut_to_the_same_few_for_a_and_b():
    a, b = (decisions.confusion(wide(100).summary, model) for model in "AB")
    assert a.labels == b.labels and len(a.labels) == 10
    assert "10 of 100" in a.note


def test_errors_are_in_the_target_s_units_even_if_scores_are_standardized():
    _, b, X, _ = update("regression")
    chart = scores.errors(audited("regression", units="standardized"), "B")
    assert np.sort(chart.series[-1].x) == pytest.approx(np.sort(b.predict(X)))


def test_several_targets_show_the_output_of_each_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=(60, 2))
    result = dig.audit(Ridge(1).fit(X, y), Ridge(99).fit(X, y), X, y, n_jobs=1)
    ends = [chart.lines[-1].bars[0].end for chart in waterfalls(result, result.most_changed)]
    assert ends == pytest.approx(list(result.most_changed.rows.score_b))
    assert "most changed output" in result.to_html()
