import pytest

from deltaig.disk import is_ours, replacing, require_replaceable, write_ours
from deltaig.errors import InputError


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private.csv"
    path.write_text("earlier")
    path.chmod(0o600)
    with replacing(path) as draft:
        draft.write_text("later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


def test_a_file_that_was_edited_is_neither_replaced_nor_removed(tmp_path):
    write_ours(tmp_path, {"edited": b"1", "old": b"2", "figures/kept": b"3"})
    (tmp_path / "edited").write_text("mine")
    with pytest.raises(InputError, match="edited as it now is"):
        require_replaceable(tmp_path, ["old", "edited"])
    write_ours(tmp_path, {"new": b"4"}, outdated=["edited", "old", "new"])
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"edited", "figures", "new"}
    assert is_ours(tmp_path, "figures/kept")


def test_a_failed_write_leaves_the_earlier_files(tmp_path):
    write_ours(tmp_path, {"table": b"earlier"})
    (tmp_path / "figures").write_text("not a folder")
    with pytest.raises(FileExistsError):
        write_ours(tmp_path, {"table": b"later", "figures/chart": b""})
    assert (tmp_path / "table").read_bytes() == b"earlier" and is_ours(tmp_path, "table")
