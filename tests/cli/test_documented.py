"""The commands in the README and the docs, on files with the names that they use."""

from pathlib import Path

import joblib
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from support.command_line import deltaig
from support.documented import blocks, commands
from xgboost import XGBClassifier

import deltaig as dig

X, PROGRESS = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
Y = (PROGRESS > 140).astype(int)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear():
    return LogisticRegression(solver="newton-cholesky").fit(X, Y)


def statuses(commands):
    return [deltaig(*arguments).status for arguments in commands]


def test_the_readme():
    for name, trees in (("old.json", 3), ("new.json", 9)):
        XGBClassifier(n_estimators=trees, n_jobs=1).fit(X, Y).save_model(name)
    X.assign(outcome=Y).to_csv("holdout.csv", index=False)
    assert statuses(commands("README.md")) == [0]
    assert dig.load("audit").metrics["accuracy_b"] > dig.load("audit").metrics["accuracy_a"]


def test_the_command_line_page():
    skops.io.dump(linear(), "current.skops")
    for seed, twin in enumerate(dig.retrain(linear(), X, Y, 3), start=1):
        skops.io.dump(twin, f"seed{seed}.skops")
    candidate = LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(X, Y)
    candidate.booster_.save_model("candidate.txt")
    X.assign(outcome=Y, loan_id=X.index, region=X.index % 3).to_csv("loans.csv", index=False)
    Path("policy.toml").write_text("[limits]\nflip_rate = { max = 0.5 }\n")
    assert statuses(commands("docs/cli.md")) == [0, 0]
    assert dig.load("audit").summary.noise.twins == 3
    assert len(pd.read_parquet("attributions.parquet")) == len(X)


def test_the_workflow_fails_the_update_that_its_page_fails():
    page = {}
    exec(blocks("docs/gating.md", "python")[0], page)  # It also writes the policy.
    Path("models").mkdir()
    Path("data").mkdir()
    models = {name: page[name] for name in ("current", "candidate")}
    models |= {f"twin-{at}": twin for at, twin in enumerate(page["twins"])}
    for name, model in models.items():
        joblib.dump(model, f"models/{name}.joblib")
    page["X"].assign(target=page["y"])[page["test"]].to_parquet("data/holdout.parquet")
    assert statuses(commands("docs/gating.md", "yaml")) == [1]
    found, expected = dig.load("audit").summary.policy.rules, page["outcome"].rules
    assert [rule.status for rule in found] == [rule.status for rule in expected]
    assert "bmi" in Path("audit/summary.md").read_text(encoding="utf-8")


def test_the_study_page():
    Path("mine.yaml").write_text(*blocks("docs/study.md", "yaml"))
    X.assign(default=Y, id=X.index).to_csv("loans.csv", index=False)
    # All 45 experiments would take minutes, so the whole studies run their first alone.
    short = {"--quick", "--config", "--from"}
    documented = commands("docs/study.md")
    assert statuses(c if short & set(c) else [*c, "--quick"] for c in documented) == [0] * 5
    assert {"published", "audited", "one", "mine"} <= {path.name for path in Path().iterdir()}
