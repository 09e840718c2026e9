"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import pickle
import re
import subprocess
import sys
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deltaig.errors import InputError
from deltaig.models.inputs import Inputs
from deltaig.tables.convert import concat
from deltaig.tables.files.layout import Schema
from deltaig.tables.files.opening import Format, open_like, open_table

MODEL = Inputs(
    ("income", "âge", "job", "code", "owner"),
    5,
    categories={2: ("café", "None", "part time"), 3: ("01", "1", "NA")},
    numeric=frozenset({0, 1, 4}),
)
SCHEMA = Schema([MODEL], ["bad"], ["no", "yes"], id_column="id")
CLEAN = """\
id,income,âge,job,code,owner,bad
007,1234.5,30,café,01,True,no
008,,41,None,NA,False,yes
009,-0.25,52,,1,True,
"""
EXPECTED = {
    "income": [1234.5, None, -0.25],
    "âge": [30, 41, 52],
    "job": ["café", "None", None],
    "code": ["01", "NA", "1"],
    "owner": [True, False, True],
    "bad": ["no", "yes", None],
    "id": ["007", "008", "009"],
}
SEMICOLONS = CLEAN.replace(",", ";")


def cells(table):
    frame = table.to_frame().astype(object)
    return frame.where(frame.notna(), None).to_dict("list")


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def with_header(change):
    header, rest = CLEAN.split("\n", 1)
    return f"{change(header)}\n{rest}"


@pytest.fixture
def read(tmp_path):
    def read(content, schema=SCHEMA, name="loans.csv", **form):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return cells(open_table(path, schema, Format(**form)).read())

    return read


def one_column(**inputs):
    return Schema([Inputs(("x",), 1, **inputs)])


def column_text(*values, separator=","):
    return f"n{separator}x\n" + "".join(f"1{separator}{value}\n" for value in values)


NUMERIC = one_column(numeric=frozenset({0}))

SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "commas in a heading": each_line(lambda line: f"{line};a,b,c,d,e,f,g,h,i", SEMICOLONS),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": "Loans, income by job\n\n" + CLEAN,
    "title over semicolons": "\ufeffLoans, 2024\r\n\r\n" + SEMICOLONS.replace(".", ","),
    "padded title": "Loans,,,,,,\n,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("008", "\n   \n,,,,,,\n008") + "\n\n",
    "reordered": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "extra column": each_line(lambda line: f'{line},"a\nnote"'),
    "index column": "," + CLEAN.replace("\n0", "\n5,0"),
    "trailing separator": each_line(lambda line: line + ","),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaced": CLEAN.replace(",", ", "),
    "header in capitals": with_header(str.upper),
    "header with spaces": with_header(lambda header: header.replace(",", " , ")),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "booleans in capitals": CLEAN.replace("True", "TRUE"),
    "words for gaps": CLEAN.replace(",,", ",NA,"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_csv_as_people_save_it_gives_the_clean_table(read, name):
    table = read(SAME_TABLE[name])
    assert table == EXPECTED
    assert list(table) == list(EXPECTED)


def test_compressed_and_other_encodings(read):
    assert read(gzip.compress(CLEAN.encode()), name="loans.CSV.GZ") == EXPECTED
    for encoding in ("cp1252", "utf-16"):
        assert read(CLEAN.encode(encoding), encoding=encoding) == EXPECTED
        with pytest.raises(InputError, match=r"not UTF-8 text, near .*cp1252"):
            read(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    "header", ['"a,x,y";"b,z"', 'a;"b,z,w"', "a, kg;b, m", "a, kg\tb, m", "a|x|y;b"]
)
def test_headings_may_hold_another_separator_when_a_model_has_no_names(read, header):
    row = "1.5\t2" if "\t" in header else "1.5;2"
    schema = Schema([Inputs(None, 2, numeric=frozenset({0, 1}))])
    assert list(read(f"{header}\n{row}\n", schema).values()) == [[1.5], [2]]


REFUSED = {
    "stray word": (CLEAN.replace("41", "forty"), "row 3, column 'âge': 'forty' is not a number"),
    "row numbers count titles and blank lines": (
        "Loans\n\n" + CLEAN.replace("008", "\n \n \n008").replace("52", "?"),
        r"row 9, column 'âge': '\?'",
    ),
    "mixed decimal marks": (SEMICOLONS.replace("0.25", "0,25"), "row 4, column 'income'"),
    "unknown label": (CLEAN.replace("yes", "maybe"), "row 3, column 'bad': 'maybe'.*'no', 'yes'"),
    "missing column": (CLEAN.replace("income", "incme"), "missing the column 'income'.*'incme'"),
    "missing target": (CLEAN.replace("bad", "y"), "missing the column 'bad'"),
    "repeated column": (CLEAN.replace("id,", "job,id,").replace("\n0", "\nx,0"), "columns 1, 5"),
    "short row": (CLEAN + "010,5\n", "row 5.*2 cells where the header has 7"),
    "long row": (CLEAN.replace("1234.5", "1,234.5"), "row 2.*8 cells"),
    "open quote": (CLEAN.replace(",no", ',"no'), "row 2, column 'bad'.*quote is not closed"),
    "totals": (CLEAN + "Total,1234.25,123,,,,\n", "row 5.*totals"),
    "totals behind a margin": (
        each_line(lambda line: f",{line}", CLEAN + "Total,1234.25,123,,,,\n"),
        "row 5, column 'id'.*totals",
    ),
    "header only": (CLEAN.splitlines()[0] + "\n", "empty"),
    "header only, with no line end": (CLEAN.splitlines()[0], "empty"),
    "no bytes": ("", "empty"),
    "unmarked UTF-16": (CLEAN.replace("â", "a")[:40].encode("utf-16-le"), "not UTF-8.*utf-16"),
    "one bad byte": (CLEAN.encode().replace(b"None", b"N\xe9"), r"UTF-8.*008,,41,N\\xe9,NA"),
    "one bad byte far down": (
        CLEAN.encode() + b"1,2,3,,1,True,\n" * 2000 + b"1,2,3,N\xe9,1,True,\n",
        "not UTF-8 text, at row 2005, column 'job'",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named(read, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["loans.csv.gz", "loans.parquet", "loans.xlsx"])
def test_a_file_cut_short_is_refused(read, name):
    with pytest.raises(InputError, match="damaged"):
        read(gzip.compress(CLEAN.encode())[:-20], name=name)


def test_a_number_that_reads_two_ways_is_not_guessed(read):
    for value in ("1.234", "1,234"):
        text = column_text(7, value, separator=";")
        with pytest.raises(InputError, match=f"row 3, column 'x': '{value}' is ambiguous"):
            read(text, NUMERIC)
        assert read(text, NUMERIC, decimal=value[1]) == {"x": [7, 1.234]}
        assert read(text, NUMERIC, decimal=",."[value[1] == ","]) == {"x": [7, 1234]}
    assert read(column_text("1.234", "0,5", separator=";"), NUMERIC) == {"x": [1234, 0.5]}
    assert read(column_text("1.234"), NUMERIC) == {"x": [1.234]}


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_floats_come_back_bit_for_bit(read, separator, decimal):
    values = np.random.default_rng(0).integers(0, 2**64, 2000, dtype=np.uint64).view(np.float64)
    values = [*values[~np.isnan(values)].tolist(), np.inf, -np.inf, 5e-324, 1e18, 1e-13]
    text = column_text(*(repr(v).replace(".", decimal) for v in values), separator=separator)
    assert read(text, NUMERIC)["x"] == values


@pytest.mark.parametrize(
    ("labels", "written", "expected"),
    [
        ((10, 20), ["20", "10.0", "NA", "30"], [20, 10, None, 30]),
        ((2**60, 2**60 + 1), [2**60 + 1, 2**60 + 2], [2**60 + 1, 2**60 + 2]),
        ((False, True), ["TRUE", "0", ""], [True, False, None]),
        (("True", "False"), ["TRUE", "false"], ["True", "False"]),
        ((" a", "b"), ["a", " b ", "B"], [" a", "b", "B"]),
        (("", "a"), ["", "a"], ["", "a"]),
        ((), ["a", ""], ["a", None]),
        (None, ["01", "2", "NA"], ["01", "2", "NA"]),
        (None, ["1", "2", "None"], ["1", "2", "None"]),
        (None, ["1", "2"], [1, 2]),
    ],
)
def test_a_category_gets_its_training_labels_back(read, labels, written, expected):
    found = read(column_text(*written), one_column(categories={0: labels}))["x"]
    assert found == expected
    assert [type(label) is str for label in found] == [type(label) is str for label in expected]


def test_a_gap_is_none_where_training_had_none(tmp_path):
    (tmp_path / "t.csv").write_text(column_text("a", ""))
    table = open_table(tmp_path / "t.csv", one_column(categories={0: ("a", None)})).read()
    assert table.to_frame()["x"].tolist() == ["a", None]


def test_labels_that_cannot_be_told_apart_are_refused(read):
    with pytest.raises(InputError, match=r"row 3.*'2' is no training label, but '02' is"):
        read(column_text("01", "2"), one_column(categories={0: ("01", "02")}))
    with pytest.raises(InputError, match=r"row 2.*'two' is text"):
        read(column_text("two"), one_column(categories={0: (1, 2)}))
    both = [Inputs(("x",), 1, {0: (1, 2)}), Inputs(("x",), 1, {0: ("1", "2")})]
    with pytest.raises(InputError, match="both as text and as a number"):
        read(column_text(1), Schema(both))


def test_where_models_are_silent_the_whole_column_decides(read):
    silent = one_column()
    assert read(column_text(1, "NA", 2.5), silent) == {"x": [1, None, 2.5]}
    assert read(column_text("01", "10"), silent) == {"x": ["01", "10"]}
    assert read(column_text("NA", "EU", ""), silent) == {"x": ["NA", "EU", None]}
    assert read(column_text(*range(50), *"ab" * 25), silent)["x"][0] == "0"
    with pytest.raises(InputError, match=r"row 52, column 'x': 'oops'"):
        read(column_text(*range(50), "oops"), silent)
    from_r = Schema([Inputs(("n", "x"), 2)])
    assert read("n,x\nNA,a\n1,NA\n", from_r) == {"n": [None, 1], "x": ["a", None]}
    as_labels = Schema([Inputs(("n", "x"), 2, {1: None})])
    assert read("n,x\nNA,a\n1,NA\n", as_labels)["x"] == ["a", "NA"]


def test_names_are_matched_exactly_before_loosely(read):
    cased = Schema([Inputs(("x", "X"), 2)])
    assert read("X,x\n1,2\n", cased) == {"x": [2], "X": [1]}
    with pytest.raises(InputError, match="missing the column 'X'"):
        read("x,y\n1,2\n", cased)
    respelled = Inputs(("a_b",), 1, spelling=lambda name: name.replace(" ", "_"))
    assert read("A  B \n1\n", Schema([respelled, Inputs(("a b",), 1)])) == {"a b": [1]}
    assert read("x\n1\n", Schema([Inputs(("x", "y"), 2, unread=frozenset({1}))])) == {"x": [1]}


def test_long_ids_stay_exact(read):
    text = f"id,x\n{2**62 + 1},1\n{2**62 + 2},2\n"
    assert read(text, Schema(NUMERIC.models, id_column="id"))["id"] == [2**62 + 1, 2**62 + 2]


def test_a_model_without_names_takes_the_columns_that_have_no_other_role(read):
    nameless = [Inputs(None, 2, numeric=frozenset({0, 1}))]
    text = ",id,b,y,a,region\n0,k,1,9,2,north\n"
    schema = Schema(nameless, ["y"], id_column="id", extras=["region"])
    assert list(read(text, schema).items())[:2] == [("b", [1]), ("a", [2])]
    assert read("Title\n0,1\n5,6\n", Schema(nameless)) == {"0": [5], "1": [6]}
    with pytest.raises(InputError, match=r"takes 2 columns by position.*has 5: 'id', 'b', 'y'"):
        read(text, Schema(nameless))
    with pytest.raises(InputError, match="could be a header or a row of data"):
        read("0.5,1.5\n2.5,3.5\n", Schema(nameless))
    with pytest.raises(InputError, match="unclear which order"):
        read("b,a\n1,2\n", Schema([*nameless, Inputs(("a", "b"), 2)]))


def test_a_baseline_takes_the_names_and_types_of_the_data(tmp_path):
    (tmp_path / "data.csv").write_text("a,b,y\n1.5,x,0\n2.5,y,1\n3.5,7,1\n")
    (tmp_path / "baseline.csv").write_text("B;A\n7;0,5\n")
    data = open_table(tmp_path / "data.csv", Schema([Inputs(None, 2)], ["y"]))
    assert cells(open_like(tmp_path / "baseline.csv", data).read()) == {"a": [0.5], "b": ["7"]}


def test_parquet_as_a_file_a_folder_and_a_glob(tmp_path):
    frame = pd.DataFrame(EXPECTED).astype({"job": "category"})
    frame.set_index("id").to_parquet(tmp_path / "loans [1].parquet")
    assert cells(open_table(tmp_path / "loans [1].parquet", SCHEMA).read()) == EXPECTED

    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for at, number in enumerate((1, 2, 10)):
        part = frame[at : at + 1]
        part[part.columns[:: (-1) ** at]].to_parquet(tmp_path / "parts" / f"part.{number}.parquet")
    assert cells(open_table(tmp_path / "parts", SCHEMA).read()) == EXPECTED
    assert cells(open_table(tmp_path / "*" / "*.parquet", SCHEMA).read()) == EXPECTED

    pq.write_to_dataset(pa.Table.from_pandas(frame), tmp_path / "hive", ["code"])
    partitioned = cells(open_table(tmp_path / "hive", SCHEMA).read())
    assert sorted(zip(partitioned["id"], partitioned["code"], strict=True)) == [
        ("007", "01"),
        ("008", "NA"),
        ("009", "1"),
    ]


def test_a_workbook_with_a_notes_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on income"])
    sheet = book.create_sheet("Loans")
    for row in (["Loans"], [], [None, *EXPECTED], []):
        sheet.append(row)
    for row in zip(*EXPECTED.values(), strict=True):
        sheet.append([None, *row])
    path = tmp_path / "loans.xlsx"
    book.save(path)
    assert cells(open_table(path, SCHEMA).read()) == EXPECTED

    book.copy_worksheet(sheet)["B6"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match="on the sheets 'Loans', 'Loans Copy'"):
        open_table(path, SCHEMA)
    with pytest.raises(InputError, match=r"row 6, column 'income': '#DIV/0!'"):
        open_table(path, SCHEMA, Format(sheet="Loans Copy")).read()


def test_a_formula_gives_its_saved_result_and_is_refused_without_one(tmp_path):
    written, calculated = tmp_path / "written.xlsx", tmp_path / "calculated.xlsx"
    frame = pd.DataFrame({"n": [1, 2, 3, 4], "x": [7, "=A3*2", None, '=""']})
    frame.to_excel(written, index=False, engine="openpyxl")
    with pytest.raises(InputError, match=r"row 3, column 'x'.*formula"):
        open_table(written, NUMERIC).read()

    with zipfile.ZipFile(written) as before, zipfile.ZipFile(calculated, "w") as after:
        for name in before.namelist():
            part = re.sub(rb"(A3\*2</f>)<v[^c]*</c>", rb"\1<v>4</v></c>", before.read(name))
            after.writestr(name, part.replace(b'<c r="B5"', b'<c r="B5" t="str"'))
    assert cells(open_table(calculated, NUMERIC).read()) == {"x": [7, 4, None, None]}


def test_a_cell_merged_over_rows_holds_for_each(tmp_path):
    book = openpyxl.Workbook()
    for row in (["n", "x"], [], [1, 7], [2], [3], [4], [5, 8], [], [6, 9]):
        book.active.append(row)
    for merged in ("B1:B2", "B3:B5", "A7:A8", "B7:B8"):
        book.active.merge_cells(merged)
    book.save(tmp_path / "t.xlsx")
    assert cells(open_table(tmp_path / "t.xlsx", NUMERIC).read()) == {"x": [7, 7, 7, None, 8, 9]}


def test_a_workbooks_number_is_never_taken_for_thousands(tmp_path):
    pd.DataFrame({"x": [1.234, "2,5", "3,5"]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="row 2, column 'x'"):
        open_table(tmp_path / "t.xlsx", NUMERIC).read()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_batches_and_pickled_parts_give_the_same_rows(tmp_path, suffix):
    rows = 30_000
    frame = pd.DataFrame({"x": np.arange(rows) / 7, "note": "a\nb" + "c" * 100})
    for at, part in enumerate((frame[:25_000], frame[25_000:])):
        path = tmp_path / f"part{at}.{suffix}"
        part.to_csv(path) if suffix == "csv" else part.to_parquet(path, row_group_size=4_000)
    source = open_table(tmp_path / f"*.{suffix}", NUMERIC)
    assert source.row_count == rows
    parts = [pickle.loads(pickle.dumps(part)) for part in source.split(7)]
    batches = [batch for part in parts for batch in part.batches(999)]
    assert len(parts) == 7
    assert max(map(len, batches)) == 999
    assert np.array_equal(concat(batches).values[:, 0], frame["x"])


def test_a_process_that_stops_reading_halfway_can_exit(tmp_path):
    for encoding in ("utf-8", "utf-16"):
        (tmp_path / encoding).write_text("n,x\n" + f"{'n' * 999},1\n \n" * 9000, encoding)
    script = """if True:
        from deltaig.tables.files.opening import Format, Schema, open_table
        schema = Schema([], extras=["x"])
        sources = [open_table(name, schema, Format(encoding=name)) for name in ("utf-8", "utf-16")]
        readers = [source.batches(5) for source in sources]
        print([len(next(reader)) for reader in readers])
    """
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, timeout=120).strip() == b"[5, 5]"


def test_a_file_that_shrinks_between_passes_is_noticed(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(column_text(1, 2))
    source = open_table(path, NUMERIC)
    path.write_text(column_text(1))
    with pytest.raises(InputError, match="changed while"):
        source.read()


def test_paths_and_names_are_only_ever_text(read, tmp_path):
    name = "x'); DROP TABLE t; --"
    assert read(f"{name},n,m\n1,2,3\n", Schema([Inputs((name,), 1)]), "it's [a]*.csv") == {
        name: [1]
    }
    with pytest.raises(InputError, match="local files only"):
        open_table(f"file://{tmp_path}/loans.csv", SCHEMA)
    with pytest.raises(InputError, match="There is no file"):
        open_table(tmp_path / "absent.csv", SCHEMA)
