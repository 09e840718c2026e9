import numpy as np
import pandas as pd
import pytest

from deltaig.tables.convert import as_table
from deltaig.tables.sampling import Buckets, Quotas, mix, row_keys, shuffled, text_keys


def keys_of(frame):
    table = as_table(frame)
    return mix(row_keys(table, text_keys(table.names)))


def test_keys_follow_parsed_values_and_not_their_storage():
    plain = pd.DataFrame({"n": [1, 0, 3], "x": [0.1, -0.0, np.nan], "job": ["a", None, "b"]})
    stored = pd.DataFrame(
        {
            "job": pd.Categorical(["a", np.nan, "b"], categories=["z", "b", "a"]),
            "x": np.array([0.1, 0.0, np.nan], dtype=np.float32),
            "n": pd.Categorical([1, 0, 3]),
        }
    )
    assert keys_of(plain).tolist() == keys_of(stored).tolist()
    assert len(set(keys_of(pd.DataFrame({"a": [1, 2], "b": [2, 1]})))) == 2


def test_choosing_from_parts_gives_the_same_sample():
    keys = keys_of(pd.DataFrame({"x": np.arange(5000.0)}))
    quotas = Quotas.of(Buckets.of(keys), 300)
    whole = keys[quotas.choose(keys, keys)]
    parts = np.concatenate([p[quotas.choose(p, p)] for p in np.array_split(keys[::-1], 7)])
    assert len(whole) == 300
    assert parts[quotas.choose(parts, parts)].tolist() == whole.tolist()


def test_a_repeated_row_fills_its_share_of_a_sample_and_of_any_first_part():
    x = np.arange(30_000.0)
    x[:10_000] = -1
    keys = keys_of(pd.DataFrame({"x": x}))
    chosen = Quotas.of(Buckets.of(keys), 3000).choose(keys, keys)
    is_copy = x[chosen[shuffled(keys[chosen], keys[chosen])]] == -1
    assert is_copy.mean() == pytest.approx(1 / 3, abs=0.002)
    assert is_copy[:300].mean() == pytest.approx(1 / 3, abs=0.08)
