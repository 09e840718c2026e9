import numpy as np
import pytest

from deltaig.report.charts.axes import axis
from deltaig.text import number, percent, shorten, signed, visible


@pytest.mark.parametrize(
    ("value", "like", "text"),
    [
        (0.12345, None, "0.123"),
        (-12.345, None, "−12.3"),
        (0.9996, None, "1.00"),
        (123456.7, None, "123,457"),
        (4.04e8, None, "404M"),
        (3.29e9, None, "3.29bn"),
        (1.25e-13, None, "1.25e-13"),
        (-1e18, None, "−1.00e18"),
        (100000.25, 0.5, "100,000.250"),
        (-0.0001, 2.0, "0.00"),
        (0.0, None, "0"),
        (None, None, "–"),
        (np.nan, None, "–"),
        (np.inf, None, "∞"),
    ],
)
def test_numbers(value, like, text):
    assert number(value, like) == text


def test_a_sign_is_never_put_on_zero():
    assert [signed(value, 1.0) for value in (0.5, -0.5, 1e-4)] == ["+0.50", "−0.50", "0.00"]


def test_a_share_never_rounds_to_none_or_all():
    shown = [percent(share) for share in (0, 1e-6, 0.1234, 1 - 1e-6, 1)]
    assert shown == ["0%", "<0.1%", "12.3%", ">99.9%", "100%"]


def test_control_characters_are_spelled_out():
    assert visible("a\x1b[2J\nb\u202e\ud800年") == "a\\x1b[2J\\nb\\u202e\\ud800年"


def test_long_names_keep_both_ends():
    assert shorten("x" * 60) == "x" * 60
    short = shorten("start" + "x" * 500 + "end")
    assert (len(short), short[:5], short[-3:]) == (80, "start", "end")


def test_an_axis_covers_its_values_with_distinct_ticks_at_any_scale():
    rng = np.random.default_rng(0)
    for _ in range(500):
        size = 10.0 ** rng.uniform(-14, 19)
        values = size * (rng.normal(size=3) + rng.choice([0, 0, 5, 1e4]))
        found = axis("", values)
        assert found.low <= values.min() and values.max() <= found.high
        assert len(set(found.ticks.values())) == len(found.ticks) >= 2
        for place, text in found.ticks.items():
            for suffix, power in (("k", "e3"), ("M", "e6"), ("bn", "e9"), ("−", "-"), (",", "")):
                text = text.replace(suffix, power)
            assert float(text) == pytest.approx(place, rel=1e-9, abs=0)


@pytest.mark.parametrize("values", [[], [0, 0], [5, 5], [-1e-13], [np.nan, np.inf]])
def test_an_axis_has_a_length_whatever_its_values(values):
    found = axis("", values)
    assert found.high > found.low
