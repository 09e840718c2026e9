import pyarrow as pa

from deltaig.tables.files.cells.numbers import blanked


def test_blanking_a_later_batch_keeps_its_text():
    text = pa.array(["aaa", "bb", "c", None, "dddd", "NA"])[2:]
    mask = pa.array([False, None, False, True])
    assert blanked(text, mask).to_pylist() == ["c", None, "dddd", None]
