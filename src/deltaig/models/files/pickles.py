"""Load pickles and joblib files, which can run any code, and only if the user allows it."""

from pathlib import Path
from typing import Any

from deltaig.errors import InputError
from deltaig.models.files.held_trees import check_trees_within


def require_allowed(allow_pickle: bool, what: str, safer: str | None = None) -> None:
    if not allow_pickle:
        other = f" Otherwise have it saved {safer}, which loads without that." if safer else ""
        raise InputError(
            f"This is {what}, and loading one can run any code that its author chose. If you "
            f"trust where it came from, pass --allow-pickle (allow_pickle=True).{other}"
        )


def load(path: Path, allow_pickle: bool) -> Any:
    require_allowed(allow_pickle, "a pickle", "with skops or in its library's own format")
    import joblib

    try:
        model = joblib.load(path)
    except AttributeError as error:
        raise InputError(
            f"The pickle refers to code that is not here ({error}). Define the model's own classes "
            "and functions in a module that can be imported, and use the library versions that "
            "it was saved with."
        ) from None
    check_trees_within(model)
    return model
