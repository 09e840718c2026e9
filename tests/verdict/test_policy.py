import numpy as np
import pytest
from support.updates import audit, book, fit

import deltaig as dig
from deltaig.compare.policy import read_policy

NOISE = {"within_noise": True}
UNCHECKED = "could-not-check"


@pytest.fixture(scope="module")
def results():
    X, y = book()
    options = {"segment_by": "job", "groups": {"money": ["income", "debt"]}}
    faulty = fit(X.assign(debt=np.nan), y)
    return {
        "harmless": audit(fit(*book(seed=2)), **options),
        "faulty": audit(faulty, **options),
        "bare": audit(faulty, twins=0, labels=False),
    }


@pytest.mark.parametrize(
    ("policy", "bare"),
    [
        ({"limits": {"jsd": {"max": 0.05}}}, "failed"),
        ({"limits": {"score_correlation": {"min": 0.9}}}, "failed"),
        ({"limits": {"auc_change": {"min": -0.02}}}, UNCHECKED),
        ({"limits": {"auc_change": {"max_abs": 0.02}}}, UNCHECKED),
        ({"limits": {"auc_change": NOISE}}, UNCHECKED),
        ({"limits": {"log_loss_b": NOISE}}, UNCHECKED),
        ({"limits": {"flip_rate": NOISE}}, UNCHECKED),
        ({"limits": {"flip_rate": {"max": 0.1, **NOISE}}}, "failed"),
        ({"features": {"*": NOISE}}, UNCHECKED),
        ({"features": {"debt": {"importance_b": {"min": 0.1}}}}, "failed"),
        ({"features": {"*": {"loss_change": {"max": 0.02}}}}, UNCHECKED),
        ({"groups": {"money": {"mean_abs_delta": NOISE}}}, UNCHECKED),
        ({"segments": {"job": {"flip_rate": {"max": 0.1}}}}, UNCHECKED),
        ({"segments": {"job = fixed": {"score_change": NOISE}}}, UNCHECKED),
        ({"segments": {"*": {"loss_change": {"max": 0.05}}}}, UNCHECKED),
        ({"findings": {"forbid": ["alarm"]}}, UNCHECKED),
        ({"findings": {"forbid": ["warning"]}}, "failed"),
        ({"findings": {"forbid": ["reliance_moved"]}}, "failed"),
        ({"findings": {"forbid": ["performance_worse"]}}, UNCHECKED),
    ],
)
def test_a_rule_passes_fails_or_could_not_be_checked(results, policy, bare):
    for name, status in {"harmless": "passed", "faulty": "failed", "bare": bare}.items():
        outcome = results[name].check(policy)
        assert [rule.status for rule in outcome.rules] == [status]
        assert outcome.passed == (status == "passed")


def test_a_file_gives_each_rule_in_words(results, tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(
        '[limits]\r\nflip_rate = { max = 0.9 }\r\n[features]\r\n"*" = { within_noise = true }\r\n',
        encoding="utf-8-sig",
    )
    outcome = results["faulty"].check(path)
    flips, features = outcome.rules
    assert (outcome.passed, outcome.source) == (False, str(path))
    assert (flips.rule, flips.status, flips.limit) == ("flip_rate", "passed", "at most 0.9")
    assert flips.value == results["faulty"].metrics["flip_rate"]
    assert "of debt" in features.text
    assert "1 of 5 fail" in features.text


def test_a_multiple_of_the_noise_is_measured_from_no_change(results):
    result = results["faulty"]
    limit = result.summary.noise.metrics["score_correlation"][0]
    times = (1 - result.metrics["score_correlation"]) / (1 - limit)
    for factor in (0.99, 1.01):
        policy = {"limits": {"score_correlation": {"within_noise": times * factor}}}
        assert result.check(policy).passed == (factor > 1)


def test_a_feature_that_the_audit_lacks_is_an_error(results):
    with pytest.raises(dig.InputError, match="Did you mean 'income'"):
        results["harmless"].check({"features": {"Incme": NOISE}})


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({}, "no rules"),
        ({"limits": {}, "findings": {"forbid": []}}, "no rules"),
        ({"limit": {"jsd": {"max": 1}}}, "Did you mean 'limits'"),
        ({"jsd": {"max": 1}}, r"under a \[limits\]"),
        ({"limits": {"flip_rat": {"max": 1}}}, "Did you mean 'flip_rate'"),
        ({"limits": {"auc": {"min": 1}}}, "'auc_b', or 'auc_change'"),
        ({"limits": {"jsd": {"maximum": 1}}}, "Did you mean 'max'"),
        ({"limits": {"jsd": 0.1}}, "max = 0.1"),
        ({"limits": {"jsd": {}}}, "not a limit"),
        ({"limits": {"jsd": {"max": "5%"}}}, "Give a number"),
        ({"limits": {"jsd": {"max": True}}}, "Give a number"),
        ({"limits": {"jsd": {"max": float("nan")}}}, "Give a number"),
        ({"limits": {"jsd": {"min": 2, "max": 1}}}, "no value can be"),
        ({"limits": {"jsd": {"within_noise": False}}}, "Give true"),
        ({"features": {"age": {}}}, "sets no limit"),
        ({"features": {"age": {"shar": {"max": 1}}}}, "Did you mean 'share'"),
        ({"features": {"age": {"within_nois": True}}}, "Did you mean 'within_noise'"),
        ({"features": {"age": {"share": NOISE}}}, "has no noise limit"),
        ({"segments": {"job": {"fliprate": {"max": 1}}}}, "Did you mean 'flip_rate'"),
        ({"segments": {"flip_rate": {"max": 1}}}, "To limit every flip_rate"),
        ({"segments": {"job": {"max": 1}}}, "does not say what it limits"),
        ({"findings": {"forbid": ["posible_leak"]}}, "Did you mean 'possible_leak'"),
        ("no such policy.toml", "cannot be read"),
        (__file__, "not valid TOML"),
        (None, "path or a mapping"),
    ],
)
def test_a_bad_policy_is_refused_before_any_audit(policy, words):
    with pytest.raises(dig.InputError, match=words):
        read_policy(policy)


def test_a_wider_multiple_of_the_noise_never_fails_what_passed(results):
    result = results["harmless"]
    for key in result.summary.noise.metrics:
        passed = [result.check({"limits": {key: {"within_noise": k}}}).passed for k in (1, 2, 10)]
        assert passed == [True, True, True], key
