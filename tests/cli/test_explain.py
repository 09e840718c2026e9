import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from support.command_line import deltaig

import deltaig as dig


def test_the_file_has_the_explainers_values_whatever_the_batch_size(loans, tmp_path):
    loans.X[:9].to_csv(tmp_path / "baseline.csv")
    out = tmp_path / "out.parquet"
    run = deltaig(
        *("explain", loans.a, loans.csv, "--allow-pickle", "--out", out, "--id", "loan_id"),
        *("--baseline", tmp_path / "baseline.csv", "--batch-rows", 128),
    )
    assert run.status == 0, run.stderr
    assert "log-odds" in run.stdout and "9 rows" in run.stdout
    written, expected = pd.read_parquet(out), dig.Explainer(loans.models[0], loans.X[:9])(loans.X)
    assert list(written) == ["loan_id", "row", "score", "base_value", *loans.X]
    assert written["loan_id"].tolist() == loans.table["loan_id"].tolist()
    assert written["row"].tolist() == list(range(300))
    assert written[list(loans.X)].to_numpy() == pytest.approx(expected.values, abs=1e-12)


def test_classes_get_a_line_each_and_text_stays_text(loans, tmp_path):
    X = loans.X.rename(columns={"amount": "score"})
    model = loans.pipeline().fit(X, np.resize(["=a", "b", "c"], len(X)))
    X.assign(id=2**62 + np.arange(len(X))).to_csv(tmp_path / "t.csv")
    out, saved = tmp_path / "out.csv", loans.saved(model, "three.pkl")
    run = deltaig(
        "explain", saved, tmp_path / "t.csv", "--allow-pickle", "--out", out, "--id", "id"
    )
    assert run.status == 0, run.stderr
    written, scores = pd.read_csv(out), model.decision_function(X)
    scores -= scores.mean(axis=1, keepdims=True)
    assert written["output"][:4].tolist() == ["'=a", "b", "c", "'=a"]
    assert written["id"][2:4].tolist() == [2**62, 2**62 + 1]
    assert written["_score"].to_numpy() == pytest.approx(scores.ravel())
    assert written["base_value"][:3].to_numpy() == pytest.approx(scores.mean(axis=0))
    total = written["base_value"] + written[list(X)].sum(axis=1)
    assert total.to_numpy() == pytest.approx(scores.ravel())


def test_a_model_without_names_is_noted_once(loans, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["b", "a"])
    X.to_csv(data := tmp_path / "t.csv", index=False)
    model = loans.saved(Ridge().fit(X.to_numpy(), X.a), "nameless.pkl")
    for words in (["explain", "--out", tmp_path / "out.csv"], ["audit", model]):
        run = deltaig(*words, model, data, "--allow-pickle")
        shown = " ".join((run.stdout + run.stderr).split())
        assert shown.count("no column names") == 1 and "by position: 'b', 'a'" in shown


def test_the_data_is_never_overwritten(loans):
    before = loans.csv.read_bytes()
    run = deltaig("explain", loans.a, loans.csv, "--allow-pickle", "--out", loans.csv)
    assert run.status == 2 and "one of the inputs" in run.stderr
    assert loans.csv.read_bytes() == before
