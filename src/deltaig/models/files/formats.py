"""Tell a model file's format, and turn whatever goes wrong in loading it into a clear error."""

import codecs
import json
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

from deltaig.errors import DeltaigError, InputError
from deltaig.models.boosters import ubjson
from deltaig.models.files import catboost, frameworks, lightgbm, pickles, skops, xgboost

_UBJSON = re.compile(rb"\{[iUIlL]")
_LIGHTGBM = re.compile(rb"tree\r?\n")
# A pickle, plain or as joblib compresses it: zlib, gzip, bzip2, xz, lzma or lz4.
_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|x[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\]\0\0|\x04\"M\x18"
)
_LIBRARIES = ("xgboost", "lightgbm", "catboost", "torch", "keras", "tensorflow")
_FORMATS = (
    "Save it with save_model (XGBoost .json or .ubj, LightGBM .txt, CatBoost .cbm or .json), "
    "skops.io.dump, Keras's save, torch.save or joblib.dump."
)


def load_model(path: str | os.PathLike[str], allow_pickle: bool = False) -> Any:
    """The library's own model object. `allow_pickle` lets the file run code as it loads."""
    path = Path(path)
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"The model file {path} {found}. Check the path.")
    try:
        return _load(path, allow_pickle)
    except DeltaigError as error:
        raise type(error)(f"{path}: {error}") from None
    except ModuleNotFoundError as error:
        # Any other name may be the user's own, and a stranger's on PyPI.
        advice = (
            f"Install it: pip install {error.name}"
            if error.name in _LIBRARIES
            else "If it is your own code, add its folder to PYTHONPATH. Otherwise install the "
            "library, in the version that the model was saved with."
        )
        raise InputError(
            f"{path} needs the module {error.name!r}, which cannot be imported. {advice}"
        ) from None
    except PermissionError:
        raise InputError(f"{path} may not be read. Check its permissions.") from None
    except Exception as error:  # A damaged file can trip a parser in any way at all.
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{path} cannot be loaded ({type(error).__name__}: {cause}). It is corrupt or "
            "truncated, or from another version of its library. Save or copy it again."
        ) from error


def _load(path: Path, allow_pickle: bool) -> Any:
    with path.open("rb") as file:
        start = file.read(256)
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"PK"):
        return _load_archive(path, allow_pickle)
    if start.startswith(b"CBM1"):
        return catboost.load(path.read_bytes())
    if _UBJSON.match(start):
        data = path.read_bytes()
        return xgboost.load(data, ubjson.decode(data))
    if text.startswith(b"{"):
        return _load_json(path)
    if _LIGHTGBM.match(text):
        return lightgbm.load(path.read_text(encoding="utf-8-sig").lstrip())
    if start.startswith(frameworks.OLD_TORCH_START):
        return frameworks.load_torch(path, set(), allow_pickle)
    if start.startswith(frameworks.HDF5_START):
        pickles.require_allowed(allow_pickle, "a legacy Keras file", "as .keras")
        return frameworks.load_keras(path, allow_pickle)
    if _PICKLE.match(start) or (start and path.suffix in (".pkl", ".pickle", ".joblib")):
        return pickles.load(path, allow_pickle)
    found = "is not a model in a known format" if start else "is empty"
    raise InputError(f"The file {found}. {_FORMATS}")


def _load_json(path: Path) -> Any:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    document = json.loads(data)
    if "learner" in document:
        return xgboost.load(data, document)
    if "features_info" in document:
        return catboost.load(path)
    raise InputError(f"This JSON is not a saved model; a dump or a config will not do. {_FORMATS}")


def _load_archive(path: Path, allow_pickle: bool) -> Any:
    with ZipFile(path) as archive:
        names = {PurePosixPath(name).name for name in archive.namelist()}
    if "schema.json" in names:
        return skops.load(path, allow_pickle)
    if "config.json" in names:
        return frameworks.load_keras(path, allow_pickle)
    if names & frameworks.TORCH_MEMBERS:
        return frameworks.load_torch(path, names, allow_pickle)
    raise InputError(f"This archive is not a model in a known format. {_FORMATS}")
