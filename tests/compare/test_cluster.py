"""Audits on a real cluster of two processes, on this machine's loopback."""

import os
import signal

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from support.audits import FrameSource, assert_same_audit, update
from support.command_line import assert_same_metrics, deltaig
from support.documented import blocks, commands
from xgboost import XGBClassifier

import deltaig as dig

pytestmark = pytest.mark.cluster
OPTIONS = {"segment_by": "job", "id_column": "key"}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running


@pytest.fixture(scope="module")
def case():
    a, b, X, y = update("multiclass")
    frame = X.assign(y=y, key=2**60 + X.index)
    return a, b, frame, dig.audit(a, b, frame, "y", **OPTIONS)


def partitioned(frame, count):
    import dask.dataframe as dd

    return dd.from_pandas(frame, npartitions=count)


def assert_same(result, expected):
    assert_same_audit(result, expected)
    pd.testing.assert_frame_equal(result.rows, expected.rows)


def test_a_dask_frame_with_empty_partitions_needs_no_cluster(case):
    a, b, frame, expected = case
    padded = partitioned(pd.concat([frame.assign(key=0), frame], ignore_index=True), 4)
    padded = padded[padded.key > 0]
    assert_same(dig.audit(a, b, padded, padded.y, **OPTIONS), expected)


def test_a_dask_frame_runs_on_the_current_client(cluster, case):
    a, b, frame, expected = case
    with cluster.get_client() as client:
        before = client.run(lambda dask_worker: set(dask_worker.plugins))
        result = dig.audit(a, b, partitioned(frame, 5), "y", **OPTIONS)
        assert client.run(lambda dask_worker: set(dask_worker.plugins)) == before
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_same(result, expected)


def test_workers_read_their_own_parts_of_a_source(cluster, case, tmp_path):
    a, b, frame, expected = case
    source, address = FrameSource(frame.astype({"key": str})), cluster.scheduler_address
    dig.audit(a, b, source, "y", scheduler=address, out=tmp_path, **OPTIONS)
    assert_same_audit(dig.load(tmp_path), expected)
    assert pd.read_parquet(tmp_path / "rows.parquet").key.tolist() == source.frame.key.tolist()


def test_a_workers_error_keeps_its_words(cluster, case):
    a, b, frame, _ = case
    frame = frame.assign(y=frame.y.mask(frame.index == 390, "middle"))
    with pytest.raises(dig.InputError, match="labels include 'middle'"):
        dig.audit(a, b, frame, "y", scheduler=cluster.scheduler_address)


def test_a_worker_killed_in_mid_run_changes_nothing(cluster, case):
    a, b, frame, expected = case
    with cluster.get_client() as client:
        victim, killed_at = min(client.run(os.getpid).values()), []

        def kill_once(stage, done, total):
            if stage == "Explaining" and done and not killed_at:
                os.kill(victim, signal.SIGKILL)
                killed_at.append(done)

        result = dig.audit(a, b, partitioned(frame, 12), "y", progress=kill_once, **OPTIONS)
    assert killed_at[0] < len(frame) / 2
    assert_same(result, expected)


def test_the_documented_examples(cluster, tmp_path, monkeypatch):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    a, b = (XGBClassifier(n_estimators=trees, n_jobs=1).fit(X, y) for trees in (3, 9))
    expected = dig.audit(a, b, X, y).metrics
    monkeypatch.chdir(tmp_path)
    a.save_model("a.json")
    b.save_model("b.json")
    partitioned(X.assign(label=y), 2).to_parquet("data", write_index=False)
    documented, own = "tcp://127.0.0.1:8786", cluster.scheduler_address

    (arguments,) = commands("docs/scale.md")
    assert deltaig(*(word.replace(documented, own) for word in arguments)).status == 0
    assert_same_metrics(dig.load("audit").metrics, expected)

    (example,) = blocks("docs/scale.md", "py")
    namespace = {"dig": dig, "a": a, "b": b}
    exec(example.replace(documented, own), namespace)
    assert_same_metrics(namespace["result"].metrics, expected)
