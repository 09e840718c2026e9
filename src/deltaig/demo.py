"""A synthetic loan book and two models of it, the second with a flaw for an audit to find."""

from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from deltaig.disk import require_replaceable, write_ours

STORY = (
    "The loans are synthetic. Model B was retrained on an export with a flaw: most defaults of "
    "part-time workers were recorded as repaid. The audit is not told."
)
DATA, TARGET, ID_COLUMN = "synthetic_loans.csv", "outcome", "loan_id"
MODELS = ("model_a.skops", "model_b.skops")
TWINS = ("twin_1.skops", "twin_2.skops", "twin_3.skops")

_TRAINING_ROWS, _AUDITED_ROWS = 6_000, 3_000
_JOB_RISKS = {"permanent": 0.0, "self-employed": 0.5, "part-time": 1.6, "retired": -0.2}
_HOME_RISKS = {"owner": -0.4, "mortgage": 0.0, "renter": 0.4}


def loan_book(rows: int, seed: int) -> pd.DataFrame:
    """Invented loans, with strings and gaps. No row describes a real person."""
    random = np.random.default_rng(seed)
    book = pd.DataFrame(
        {
            ID_COLUMN: [f"synthetic-{at:05}" for at in range(rows)],
            "age": random.integers(19, 75, rows),
            "income": random.lognormal(10.4, 0.45, rows).round(-2),
            "amount": random.lognormal(9.0, 0.6, rows).round(-1),
            "term_months": random.choice([12, 24, 36, 60], rows),
            "late_payments": random.poisson(0.5, rows),
            "job": random.choice(list(_JOB_RISKS), rows, p=[0.55, 0.17, 0.18, 0.1]),
            "home": random.choice(list(_HOME_RISKS), rows),
        }
    )
    log_odds = (
        1.2 * np.log(book["amount"] / book["income"])
        + 0.8 * book["late_payments"]
        + 0.012 * (book["term_months"] - book["age"])
        + book["job"].map(_JOB_RISKS)
        + book["home"].map(_HOME_RISKS)
    )
    book[TARGET] = np.where(random.random(rows) < expit(log_odds - 0.3), "unpaid", "repaid")
    book["income"] = book["income"].mask(random.random(rows) < 0.07)
    book["home"] = book["home"].mask(random.random(rows) < 0.03)
    return book


def write_demo(folder: Path) -> None:
    """Save the loans to audit, A, B, and retrains of A that show what mere noise does."""
    require_replaceable(folder, (DATA, *MODELS, *TWINS))
    book = loan_book(_TRAINING_ROWS + _AUDITED_ROWS, seed=0)
    audited, training = book[:_AUDITED_ROWS], book[_AUDITED_ROWS:]
    lost = (training["job"] == "part-time") & (np.arange(len(training)) % 5 > 0)
    flawed = training.assign(**{TARGET: training[TARGET].mask(lost, "repaid")})
    tables = dict(zip((*MODELS, *TWINS), (training, flawed, *[training] * len(TWINS)), strict=True))
    files = {
        name: skops.io.dumps(_fitted(table, seed))
        for seed, (name, table) in enumerate(tables.items())
    }
    write_ours(folder, files | {DATA: audited.to_csv(index=False).encode()})


def _fitted(book: pd.DataFrame, seed: int) -> Pipeline:
    categories = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="unknown"), OneHotEncoder(sparse_output=False)
    )
    columns = ColumnTransformer(
        [("categories", categories, ["job", "home"])], remainder=SimpleImputer(strategy="median")
    )
    trees = GradientBoostingClassifier(
        n_estimators=40, learning_rate=0.2, subsample=0.5, min_samples_leaf=30, random_state=seed
    )
    return make_pipeline(columns, trees).fit(book.drop(columns=[ID_COLUMN, TARGET]), book[TARGET])
