import json
import os
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.svm import SVC
from typer.testing import CliRunner

from deltaig.cli.app import app
from deltaig.study import figures
from deltaig.study.config import read_config
from deltaig.study.fitting import fit_lineage, lineages
from deltaig.study.plan import make_plan
from deltaig.study.protocols.published import accuracy_drops
from deltaig.study.workers import Failure, run_tasks

# From the results in Hemmat and Fatemi's repository, arshiahemmat/delta-audit (MIT licence).
PUBLISHED_COLUMNS = [
    *("delta_mag_l1", "delta_topk_frac", "delta_entropy", "delta_js", "dce", "bac"),
    "delta_stability_sigma001",
]
PUBLISHED = {
    ("breast_cancer", "svc", "pair3"): [
        9.65553,
        0.70704,
        2.93127,
        0.06252,
        6.61311,
        0.99772,
        67.22786,
    ],
    ("wine", "svc", "pair3"): [0.15054, 0.97895, 2.03593, 0.06998, 0.10034, 0.23150, 0.44166],
    ("wine", "knn", "pair1"): [46.54880, 0.58290, 0.61050, 0.16701, 43.16646, 0.58816, 266.73717],
}
SMALL = """
datasets: [breast_cancer, wine]
algo_pairs:
  svc:
    - A: {C: 1.0, kernel: poly, degree: 3, gamma: scale}
      B: {C: 1.0, kernel: rbf, gamma: scale}
      pair_name: pair3
    - {A: {C: 1, gamma: scale}, B: {gamma: auto, probability: true}, pair_name: pair2}
  knn:
    - {A: {n_neighbors: 5}, B: {n_neighbors: 10}, pair_name: pair1}
  logreg:
    - {A: {penalty: l2, solver: liblinear}, B: {penalty: l1, solver: liblinear, C: 1e0}}
experiment_settings: {test_size: 0.2, random_state: 42, baseline_method: mean}
output_settings: {save_individual_results: true, save_summary: true, create_manifest: true}
"""
ONE = "datasets: [wine]\nalgo_pairs: {knn: [{A: {}, B: {n_neighbors: 9}}]}\n"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "FIGURES", {})


def study(folder, text, *options, protocol="published"):
    (folder / "study.yaml").write_text(text)
    paths = ["--config", str(folder / "study.yaml"), "--out", str(folder / "out")]
    return CliRunner().invoke(
        app, ["study", *paths, "--protocol", protocol, "--n-jobs", "1", *options]
    )


def summary(folder, name="delta_summary.csv"):
    return pd.read_csv(folder / "out" / name, index_col=["dataset", "algorithm", "pair"])


def plan_of(folder, text):
    (folder / "study.yaml").write_text(text)
    return make_plan(read_config(folder / "study.yaml"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder, fits = tmp_path_factory.mktemp("study"), []
    with pytest.MonkeyPatch.context() as patch:
        fit = SVC.fit
        patch.setattr(SVC, "fit", lambda *args, **kwargs: fits.append(1) or fit(*args, **kwargs))
        run = study(folder, SMALL)
    assert run.exit_code == 0, run.output
    return folder, run, len(fits)


def test_published_figures_are_reproduced(small):
    table = summary(small[0])
    for experiment, published in PUBLISHED.items():
        np.testing.assert_allclose(table.loc[experiment, PUBLISHED_COLUMNS], published, atol=1e-5)
    row = table.loc["breast_cancer", "svc", "pair3"]
    others = ["codf_fix", "codf_reg", "baseline_sens_delta_mag_pct", "baseline_sens_delta_topk_pct"]
    np.testing.assert_allclose(row[others], [0.45808, 0.32091, 3.62470, 3.60849], atol=1e-5)
    assert table.loc[("wine", "svc", "pair2"), PUBLISHED_COLUMNS].tolist() == [0] * 7


def test_models_are_fitted_once_and_old_parameters_do_not_warn(small):
    folder, _, svc_fits = small
    manifest = json.loads((folder / "out" / "manifest.json").read_text())
    assert svc_fits == 2 * 3
    assert manifest["warnings"] == manifest["failures"] == []
    assert manifest["seeds"]["split"] == 42 and "scikit-learn" in manifest["versions"]
    features = summary(folder, "features.csv").sort_index().loc["wine", "logreg", "pair1"]
    assert features["mean_abs_delta"].sum() == pytest.approx(2.821, abs=0.01)


def test_figures_and_headlines_come_again_from_the_folder(small, tmp_path):
    folder, first, _ = small
    again = CliRunner().invoke(
        app, ["study", "--from", str(folder / "out"), "--out", str(tmp_path)]
    )
    assert "Highest BAC: 0.9977 (breast_cancer, svc, pair3)" in again.output
    assert again.output.splitlines()[:-1] == first.output.splitlines()[:-1]
    for name in figures.FIGURES:
        assert (tmp_path / name).read_bytes() == (folder / "out" / name).read_bytes()


def test_the_built_in_study_has_45_experiments():
    plan = make_plan(read_config())
    assert (len(plan.experiments), len(plan.recipes)) == (45, 72)
    assert len(make_plan(read_config().first_experiment()).experiments) == 1


@pytest.mark.parametrize("family", ["rf", "gb"])
def test_a_shorter_ensemble_is_the_one_that_its_own_fit_gives(tmp_path, family):
    update = "{A: {n_estimators: 4, max_features: 3}, B: {n_estimators: 9, max_features: 3}}"
    plan = plan_of(tmp_path, f"datasets: [wine]\nalgo_pairs: {{{family}: [{update}]}}")
    [lineage], [data] = lineages(plan.recipes), plan.datasets
    fitted = fit_lineage(lineage, lambda model, *_: model, plan.settings)
    for recipe, cut in zip(lineage, fitted, strict=True):
        own = clone(recipe.model).fit(data.X_train, data.y_train)
        np.testing.assert_array_equal(
            cut.prepared.predict_proba(data.X_test), own.predict_proba(data.X_test)
        )


def test_importances_are_those_of_scikit_learn(tmp_path):
    plan = plan_of(tmp_path, ONE)
    [data] = plan.datasets
    model = plan.recipes[0].model.fit(data.X_train, data.y_train)
    expected = permutation_importance(model, data.X_test, data.y_test, n_repeats=3, random_state=42)
    np.testing.assert_allclose(
        accuracy_drops(model, data, 42), expected.importances_mean, atol=1e-15
    )


@pytest.mark.usefixtures("no_figures")
def test_the_default_protocol_adds_up(tmp_path):
    text = """
    datasets: [wine]
    algo_pairs:
      logreg: [{A: {}, B: {C: 0.1}}, {A: {}, B: {solver: liblinear}}]
      svc: [{A: {gamma: scale}, B: {gamma: auto}}]
    """
    run = study(tmp_path, text, protocol="audit")
    assert run.exit_code == 0, run.output
    table, details = summary(tmp_path), summary(tmp_path, "audit_summary.csv")
    assert details["method"].tolist() == ["ig"] * 3
    assert details["units"].tolist() == ["log-odds", "standardized", "margin"]
    assert details["dce_residual"].max() < 1e-10
    np.testing.assert_allclose(table["dce"], details["baseline_shift"], atol=1e-10)
    assert table["bac"].isna().tolist() == [False, False, True]


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("protocol", ["published", "audit"])
def test_a_file_with_strings_gaps_and_missing_labels(tmp_path, protocol):
    rng = np.random.default_rng(0)
    job, debt = rng.choice(["chef", "clerk", "nurse"], 200), rng.normal(size=200)
    paid = np.where((job == "chef") * 3 + debt + rng.normal(size=200) > 1, "no", "yes")
    frame = pd.DataFrame({"id": [f"k{at}" for at in range(200)], "=job": job, "debt": debt})
    frame["paid"] = paid
    frame.loc[:9, "debt"], frame.loc[20:24, "paid"], frame.loc[30, "=job"] = np.nan, None, None
    frame.to_csv(tmp_path / "loans.csv", sep=";", decimal=",", index=False)
    text = """
    datasets: [{path: loans.csv, target: paid, drop: [id]}]
    algo_pairs: {logreg: [{A: {}, B: {C: 0.01}}]}
    output_settings: {save_individual_results: true}
    """
    run = study(tmp_path, text, protocol=protocol)
    assert run.exit_code == 0, run.output
    features = summary(tmp_path, "features.csv").set_index("feature")
    assert sorted(features.index) == ["'=job", "debt"]
    assert (features["importance_b"] < features["importance_a"]).all()
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["datasets"]["loans"]["unlabelled_rows"] == 5


@pytest.mark.usefixtures("no_figures")
def test_a_failure_is_reported_and_loses_nothing_else(tmp_path):
    run = study(tmp_path, ONE.replace("}}]", "}}, {A: {}, B: {n_neighbors: 999}}]"))
    assert run.exit_code == 2
    assert "Failed: wine, knn, pair2. Model B:" in run.output and "n_neighbors" in run.output
    assert summary(tmp_path).index.tolist() == [("wine", "knn", "pair1")]


def test_a_crashed_process_costs_only_its_own_task():
    tasks = {"crash": partial(os._exit, 3), "warn": partial(warnings.warn, "slow"), "fine": int}
    found = {key: (result, notes) for key, result, notes in run_tasks(tasks, 2)}
    assert isinstance(found.pop("crash")[0], Failure)
    assert found == {"warn": (None, ["slow"]), "fine": (0, [])}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ONE.replace("wine", "wines"), "Is 'wine' meant?"),
        (ONE.replace("knn", "knns"), "Is 'knn' meant?"),
        (ONE.replace("n_neighbors", "n_neighbours"), "Is 'n_neighbors' meant?"),
        (ONE.replace("9", "-1"), "knn, pair1, B: The 'n_neighbors' parameter"),
        (ONE.replace("algo_pairs", "algo_pair"), "Is 'algo_pairs' meant?"),
        (ONE.replace("A: {}, ", ""), "algo_pairs.knn.0.A: Field required"),
        (ONE.replace("wine", "wine, wine"), "more than one data set"),
        (ONE.replace("wine", "{path: absent.csv, target: y}"), "absent.csv"),
        (ONE.replace("wine", "{path: absent.csv}"), "needs `target`"),
        (ONE + "experiment_settings: {test_size: 20}", "test_size"),
        (ONE + "  - [", "not valid YAML"),
        ("", "must be a YAML mapping"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(tmp_path, text, cause):
    run = study(tmp_path, text)
    assert run.exit_code == 2 and cause in run.output and "unexpected" not in run.output
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("no_figures")
def test_only_a_study_s_own_files_are_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    theirs = tmp_path / "out" / "manifest.json"
    theirs.write_text("mine")
    assert "did not write" in study(tmp_path, ONE).output
    theirs.rename(theirs.with_name("notes.json"))
    assert study(tmp_path, ONE + "output_settings: {save_individual_results: true}").exit_code == 0
    assert study(tmp_path, ONE + "output_settings: {create_manifest: false}").exit_code == 0
    left = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert left == {"notes.json", "delta_summary.csv", "standard_summary.csv"}
