"""Whatever stops a command, it names the cause, shows no traceback and exits with 2."""

import logging
import subprocess
import sys

import pytest
from support.command_line import deltaig

from deltaig import __version__
from deltaig.cli import console
from deltaig.cli.failures import spell_as_options


def refusal(*arguments):
    run = deltaig(*arguments)
    assert run.status == 2
    assert "Traceback" not in run.stderr and "unexpected" not in run.stderr
    return run.stderr


def test_an_unfitted_model(loans):
    unfitted = loans.saved(loans.pipeline(), "unfitted.pkl")
    message = refusal("audit", loans.a, unfitted, loans.csv, "--allow-pickle")
    assert "Model B" in message and "fitted" in message


def test_mismatched_classes(loans):
    other = loans.pipeline().fit(loans.X, loans.y.replace("unpaid", "late"))
    arguments = [loans.saved(other, "other.pkl") if w == loans.b else w for w in loans.audit]
    message = refusal(*arguments)
    assert "classes" in message and "'unpaid'" in message and "'late'" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: table.drop(columns="[bold]late"), ["missing the column '[bold]late'"]),
        (lambda table: table.replace("retired", "astronaut"), ["astronaut", "job"]),
        (lambda table: table[:0], ["empty"]),
        (lambda table: table[:5], ["at least 30", "Pass --baseline with"]),
    ],
    ids=["missing column", "rejected category", "empty table", "too few rows"],
)
def test_a_table_that_cannot_be_audited(loans, tmp_path, change, words):
    change(loans.table).to_csv(tmp_path / "t.csv", index=False)
    out = tmp_path / "out"
    message = refusal("audit", loans.a, loans.b, tmp_path / "t.csv", "--allow-pickle", "--out", out)
    assert all(word in message for word in words), message
    assert not out.exists()


def test_a_pickle_is_not_loaded_unasked(loans):
    message = refusal("audit", loans.a, loans.b, loans.csv)
    assert "--allow-pickle" in message and "code" in message


def test_a_bad_policy_or_output_path_is_found_before_anything_is_read(tmp_path):
    absent = ["audit", tmp_path / "a", tmp_path / "b", tmp_path / "data"]
    (tmp_path / "policy.toml").write_text("[limits]\njds = { max = 1 }\n")
    (tmp_path / "summary.md").write_text("My own notes")
    assert "'jsd'" in refusal(*absent, "--policy", tmp_path / "policy.toml")
    assert "not a folder" in refusal(*absent, "--out", tmp_path / "policy.toml")
    assert "summary.md" in refusal(*absent, "--out", tmp_path)
    assert "must end in" in refusal("explain", *absent[2:], "--out", tmp_path / "out.txt")
    assert "--threshold 7.0 must" in refusal(*absent, "--threshold", 7)


@pytest.mark.parametrize("arguments", [[], ["audit"], ["adit"], ["check", "x", "--polcy", "p"]])
def test_a_usage_error_is_not_taken_for_a_failed_policy(arguments):
    assert deltaig(*arguments).status == 2


@pytest.mark.parametrize(
    "error", [RuntimeError("odd"), EOFError("odd"), BrokenPipeError(32, "odd")]
)
def test_nor_is_an_unexpected_error(monkeypatch, error):
    def fail(*arguments, **keywords):
        raise error

    monkeypatch.setattr("deltaig.api.rewrite_report", fail)
    run = deltaig("report", "folder")
    assert run.status == 2
    assert "odd" in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("python", "command_line"),
    [
        ("Pass probability_floor=0.001.", "Pass --probability-floor 0.001."),
        ('Pass units="standardized" to', "Pass --units standardized to"),
        ('Pass units="standardized" (--units standardized) to', "Pass --units standardized to"),
        ('Pass decimal="," to say', 'Pass --decimal "," to say'),
        ("Set a probability_floor, or `units`.", "Set a --probability-floor, or --units."),
        ("The units of 'probability_floor' in top_k.csv, n=3", None),
    ],
)
def test_python_keywords_are_spelled_as_options(python, command_line):
    options = {"probability_floor", "units", "decimal", "top_k"}
    assert spell_as_options(python, options) == (command_line or python)


def test_version():
    assert deltaig("--version") == (0, f"deltaig {__version__}\n", "")


@pytest.mark.parametrize("command", [[], ["audit"]])
def test_help_shows_no_value_after_a_flag(command):
    shown = deltaig(*command, "--help").stdout
    assert "--help" in shown and "bool" not in shown.lower()


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "deltaig", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "audit" in run.stdout and "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pyarrow", "numba", "scipy", "matplotlib"}


def test_notices_and_progress_go_to_stderr(monkeypatch, capsys):
    monkeypatch.setattr(type(console.stderr), "is_terminal", True)
    monkeypatch.setattr(console.stderr, "is_interactive", True)
    monkeypatch.setenv("TERM", "xterm")
    with console.notices_shown(), console.progress_bar() as advance:
        logging.getLogger("deltaig").warning("compiling [bold]")
        advance("Explaining", 5, 1000)
    shown = capsys.readouterr()
    assert "compiling [bold]" in shown.err and "5 of 1,000 rows" in shown.err
    assert not shown.out
