import json
import os
import re
import sys
from contextlib import suppress
from zipfile import ZipFile

import catboost
import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support import damage
from support.tree_data import numbers, people

import deltaig as dig
from deltaig.errors import DeltaigError, InputError
from deltaig.models.boosters.catboost_format import check_statistics, read_contents
from deltaig.models.files import load_model
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table

FRAME, Y = people()
QUIET = {"iterations": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def scores(model, rows=FRAME):
    read = read_model(model)
    return read.scores(read.inputs.match(as_table(rows)))


def assert_same(loaded, original):
    assert scores(loaded) == pytest.approx(scores(original), abs=1e-12)
    assert read_model(loaded).task == read_model(original).task


def small_xgboost(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 2, "enable_categorical": True} | settings)


def small_lightgbm():
    return lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1).fit(FRAME, Y > 0)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_an_xgboost_file_predicts_as_what_saved_it(tmp_path, name):
    model = small_xgboost(n_estimators=9, early_stopping_rounds=2)
    model.fit(FRAME, Y > 0, eval_set=[(FRAME, Y < 0)], verbose=False)
    assert not np.allclose(scores(model), scores(model.get_booster()))
    for original in (model, model.get_booster()):
        original.save_model(tmp_path / name)
        assert_same(load_model(tmp_path / name), original)


def test_files_that_an_editor_or_git_has_reformatted(tmp_path):
    path, model = tmp_path / "model", small_lightgbm()
    path.write_text(model.booster_.model_to_string(), encoding="utf-8-sig", newline="\r\n")
    assert_same(load_model(path), model)
    booster = small_xgboost().fit(FRAME, Y > 0).get_booster()
    path.write_text(json.dumps(json.loads(booster.save_raw("json")), indent=2), "utf-8-sig")
    assert_same(load_model(path), booster)


def test_catboost_files(tmp_path):
    classifier = catboost.CatBoostClassifier(cat_features=[1, 2], **QUIET)
    classifier.fit(FRAME, np.where(Y > 0, "yes", "no")).set_probability_threshold(0.7)
    classifier.save_model(tmp_path / "a.cbm")
    loaded = load_model(tmp_path / "a.cbm")
    assert_same(loaded, classifier)
    assert np.array_equal(loaded.predict(FRAME), classifier.predict(FRAME))
    counts = catboost.CatBoostRegressor(
        loss_function="Poisson", cat_features=[1, 2], one_hot_max_size=50, **QUIET
    ).fit(FRAME, abs(Y))
    counts.save_model(tmp_path / "b.json", format="json")
    assert_same(load_model(tmp_path / "b.json"), counts)


def encoded(model):
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")), (OneHotEncoder(), ["job"])
    )
    return make_pipeline(columns, model)


@pytest.mark.parametrize(
    "model",
    [
        encoded(ensemble.GradientBoostingClassifier(n_estimators=2)),
        encoded(CalibratedClassifierCV(KNeighborsClassifier(), cv=2)),
        GridSearchCV(
            ensemble.HistGradientBoostingClassifier(), {"max_iter": [2]}, scoring="f1", cv=KFold(2)
        ),
        small_xgboost(),
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1),
    ],
)
def test_ordinary_models_load_from_skops_without_any_flag(tmp_path, model):
    skops.io.dump(model.fit(FRAME, Y > 0), tmp_path / "model.skops")
    loaded = load_model(tmp_path / "model.skops")
    assert np.array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))


@pytest.mark.parametrize(
    ("held", "named"), [(os.getcwd, "getcwd"), (lightgbm.Booster, "lightgbm.basic.Booster")]
)
def test_skops_names_what_it_will_not_trust(tmp_path, held, named):
    skops.io.dump(FunctionTransformer(held), tmp_path / "model.skops")
    with pytest.raises(InputError, match=f"{named}.*--allow-pickle"):
        load_model(tmp_path / "model.skops")
    assert load_model(tmp_path / "model.skops", allow_pickle=True).func is held


def test_skops_does_not_trust_what_a_safe_module_imports(tmp_path):
    skops.io.dump(FunctionTransformer(json.dumps), tmp_path / "a.skops")
    with ZipFile(tmp_path / "a.skops") as saved, ZipFile(tmp_path / "b.skops", "w") as edited:
        schema = saved.read("schema.json").replace(b'"dumps"', b'"signature"')
        edited.writestr("schema.json", schema.replace(b'"json"', b'"sklearn.metrics._scorer"'))
    with pytest.raises(InputError, match=r"_scorer\.signature"):
        load_model(tmp_path / "b.skops")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("compress", [0, "zlib", "gzip", "bz2", "xz", "lzma"])
def test_a_pickle_runs_only_if_allowed_whatever_its_name(tmp_path, compress):
    joblib.dump(MakesAFolder(tmp_path / "ran"), tmp_path / "model.json", compress=compress)
    with pytest.raises(InputError, match=r"can run any code.*--allow-pickle"):
        load_model(tmp_path / "model.json")
    assert not (tmp_path / "ran").exists()
    load_model(tmp_path / "model.json", allow_pickle=True)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("dump", [skops.io.dump, joblib.dump])
def test_a_cycle_in_a_scikit_learn_tree_is_found_on_loading(tmp_path, dump):
    X, y = numbers(gaps=False)
    forest = ensemble.RandomForestRegressor(2, max_depth=2).fit(X, y)
    forest.estimators_[1].tree_.children_left[0] = 0
    boosted = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(X, y)
    boosted._predictors[1][0].nodes["left"][0] = 0
    for model in (forest, boosted):
        dump(make_pipeline(model), tmp_path / "model")
        with pytest.raises(InputError, match="cycle"):
            load_model(tmp_path / "model", allow_pickle=dump is joblib.dump)


@pytest.fixture(scope="module")
def saved():
    libraries = ("xgboost", "lightgbm", "catboost")
    return {library: getattr(damage, f"{library}_files")() for library in libraries}


@pytest.mark.parametrize(
    ("library", "pattern", "replacement", "message"),
    [
        ("xgboost", rb'"left_children":\[1', b'"left_children":[0', "cycle"),
        ("xgboost", rb'"split_indices":\[\d', b'"split_indices":[9', "feature index"),
        ("xgboost", rb'"parents":\[(\d+),0', rb'"parents":[\1,99999', "parent index"),
        ("xgboost", rb'"version":\[\d+', b'"version":[99', "version 99"),
        ("xgboost", rb'"num_feature":"3","num_t', b'"num_feature":"4000000000","num_t', "limits"),
        ("lightgbm", rb"left_child=-?\d", b"left_child=0", "cycle"),
        ("lightgbm", rb"split_feature=\d", b"split_feature=9", "feature index"),
        ("lightgbm", rb"version=v4", b"version=v9", "version 'v9'"),
        ("lightgbm", rb"(?s)end of parameters.*", b"", "ends too soon"),
        ("catboost", rb"Model_v1", b"Model_v9", "unknown CatBoost format"),
        ("catboost", rb"(?s).{99}\Z", b"", "ends too soon"),
    ],
)
def test_damage_is_named(tmp_path, saved, library, pattern, replacement, message):
    (tmp_path / "model").write_bytes(re.sub(pattern, replacement, saved[library][0], count=1))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("kind", ["Borders", "Buckets", "BinarizedTargetMeanValue", "Counter"])
def test_a_table_of_target_statistics_with_no_empty_bucket_is_refused(kind):
    model = catboost.CatBoostRegressor(cat_features=[1, 2], simple_ctr=kind, **QUIET).fit(FRAME, Y)
    data = model._serialize_model()
    check_statistics(data)
    with pytest.raises(InputError, match="target statistics"):
        check_statistics(data.replace(b"\xff" * 8, b"\x7f" * 8))


def test_a_file_that_crashes_catboost_is_an_error(tmp_path):
    catboost.CatBoostRegressor(**QUIET).fit(*numbers()).save_model(tmp_path / "m", format="json")
    document = json.loads((tmp_path / "m").read_text())
    document["oblivious_trees"][0]["splits"][0]["split_index"] = 10**9
    (tmp_path / "m").write_text(json.dumps(document))
    with pytest.raises(InputError, match="corrupt"):
        load_model(tmp_path / "m")


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_randomly_damaged_file_predicts_or_is_refused(tmp_path, saved, library):
    files, outcomes = saved[library], set()
    for seed in range(250):
        data = damage.damage(files[seed % len(files)], np.random.default_rng(seed))
        (tmp_path / "model").write_bytes(data)
        try:
            model = read_model(load_model(tmp_path / "model"))
            scores(model, FRAME.iloc[:20, : model.inputs.count])
            outcomes.add("predicted")
        except DeltaigError:
            outcomes.add("refused")
    assert outcomes == {"predicted", "refused"}


def test_randomly_damaged_catboost_bytes_never_give_trees_that_point_astray(saved):
    accepted = []
    for seed in range(300):
        data = damage.damage(saved["catboost"][seed % 3], np.random.default_rng(seed))
        with suppress(Exception):  # `load_model` turns any error into a message.
            accepted.append(read_contents(data, 3).trees)
    assert 0 < len(accepted) < 300
    for trees in accepted:
        splits = np.flatnonzero(trees.left >= 0)
        children = np.r_[trees.roots, trees.left[splits], trees.right[splits]]
        assert np.array_equal(np.sort(children), np.arange(len(trees.left)))
        assert set(trees.feature) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"age,job\n1,2\n", "known format"),
        (b'{"tree_info": []}', "not a saved model"),
        (b'{"learner": {"attr', "truncated"),
        (b'{"a":' * 100_000, "corrupt"),
        (b"PK\x03\x04 and no more", "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_a_missing_library_gets_an_install_hint(tmp_path, saved, monkeypatch, library):
    (tmp_path / "model").write_bytes(saved[library][0])
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=f"pip install {library}"):
        load_model(tmp_path / "model")


def test_a_module_that_may_be_the_users_own_is_not_sought_on_pypi(tmp_path):
    (tmp_path / "model").write_bytes(b"\x80\x02cmy_own_network\nNetwork\n.")
    with pytest.raises(InputError, match=r"'my_own_network'.*PYTHONPATH") as refusal:
        load_model(tmp_path / "model", allow_pickle=True)
    assert "pip install" not in str(refusal.value)


@pytest.mark.frameworks
def test_an_exported_program_must_take_any_number_of_rows(tmp_path):
    import torch

    module, rows = torch.nn.Linear(3, 1), torch.arange(12.0).reshape(4, 3)

    def explained(**options):
        torch.export.save(torch.export.export(module, (rows,), **options), tmp_path / "model.pt2")
        model = load_model(tmp_path / "model.pt2", allow_pickle=True)
        return dig.Explainer(model, np.zeros((1, 3)))(rows.numpy()).values

    with pytest.raises(dig.UnsupportedModelError, match=r"exactly 4 rows.*dynamic_shapes"):
        explained()
    values = explained(dynamic_shapes=[{0: torch.export.Dim("rows")}])
    np.testing.assert_allclose(values, (rows * module.weight).detach(), rtol=1e-5)


@pytest.mark.frameworks
@pytest.mark.filterwarnings("ignore")
def test_pytorch_files(tmp_path):
    import torch

    module, row, path = torch.nn.Linear(2, 1), torch.ones(1, 2), tmp_path / "model.pt2"
    for save in (
        lambda: torch.save(module, path),
        lambda: torch.save(module, path, _use_new_zipfile_serialization=False),
        lambda: torch.jit.script(module).save(path),
        lambda: torch.export.save(torch.export.export(module, (row,)), path),
    ):
        save()
        with pytest.raises(InputError, match="--allow-pickle"):
            load_model(path)
        assert load_model(path, allow_pickle=True)(row) == module(row)
    torch.save(module.state_dict(), path)
    with pytest.raises(InputError, match="state_dict"):
        load_model(path)


@pytest.mark.frameworks
@pytest.mark.filterwarnings("ignore")
def test_keras_files(tmp_path):
    import keras

    row, path = np.ones((1, 2)), tmp_path / "model.keras"
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.save(path)
    assert np.asarray(load_model(path)(row)) == np.asarray(model(row))
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x * 2)]).save(path)
    with pytest.raises(InputError, match=r"lambda.*--allow-pickle"):
        load_model(path)
    assert np.asarray(load_model(path, allow_pickle=True)(row)).tolist() == [[2, 2]]
