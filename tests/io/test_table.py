import bz2
import gzip
import io
import lzma
import sys
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from rmtest.io import read_table

CLEAN = "date,a,bêta\n2024-01-30,1234.5,-0.25\n2024-01-31,7.5,\n2024-02-01,-2000.25,0.5\n"
VALUES = np.array([[1234.5, -0.25], [7.5, np.nan], [-2000.25, 0.5]])
SEMICOLONS = CLEAN.replace(",", ";")


def read(content, **options):
    return read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


def assert_clean(table):
    assert_array_equal(table.data.to_numpy(), VALUES)
    assert list(table.data.columns) == ["a", "bêta"]
    assert list(table.data.index) == list(pd.date_range("2024-01-30", periods=3))


def clean_frame():
    return pd.DataFrame(VALUES, pd.date_range("2024-01-30", periods=3, name="date"), ["a", "bêta"])


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "printed by pandas": clean_frame().to_string(),
    "markdown": "|date|a|bêta|\n|---|--:|--:|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.splitlines()[1:]),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": "\n".join(
        '"' + line.replace(";", '","') + '"' for line in SEMICOLONS.replace(".", ",").splitlines()
    ),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u202f234"),
    "accounting": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2000.25", '"(2,000.25)"'),
    "percent": CLEAN.replace("-0.25", "-25%").replace(",0.5", ",50 %"),
    "minus sign": CLEAN.replace(",-", ",\u2212"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "titles": "Prices, 2024\nAccount,12345,\n\n" + CLEAN,
    "padded title": "Prices,,\n" + CLEAN,
    "comments": "# made in 2024\n" + CLEAN.replace("\n2024-01-31", "\n# checked\n2024-01-31"),
    "footer": CLEAN + "Total,-758.25,0.25\n\nSource: a bank, 2024\n",
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "units": CLEAN.replace("bêta\n", "bêta\n,USD,EUR\n"),
    "survey export": CLEAN.replace("bêta\n", 'bêta\nDay,"How\nmuch?",Why\n{x},{y},{z}\n'),
    "groups": ",Prices,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in data": CLEAN.replace("\n", ",\n").replace("bêta,", "bêta"),
    "space after separator": CLEAN.replace(",", ", "),
    "wrapped name": CLEAN.replace("date,a", '"trade\ndate",a'),
    "no corner": SEMICOLONS.removeprefix("date;"),
    "newest first": "\n".join(CLEAN.splitlines()[i] for i in (0, 3, 2, 1)),
    "shuffled": "\n".join(CLEAN.splitlines()[i] for i in (0, 2, 3, 1)),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    **{
        f"missing as {word}": CLEAN.replace(",\n", f",{word}\n")
        for word in ["NA", "n/a", "NaN", ".", "-", "?", "#N/A", "null", "None", "#DIV/0!"]
    },
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_read_as_the_clean_file(name):
    assert_clean(read(SPELLINGS[name]))


def test_binary_formats_and_archives(tmp_path):
    clean_frame().to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    clean_frame().to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_bytes(CLEAN.encode())
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "x")
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(tmp_path / "a.csv", "a.csv")
    for path in tmp_path.iterdir():
        assert_clean(read_table(path))
        assert_clean(read(path.read_bytes()))


def test_numpy_files(tmp_path):
    np.save(tmp_path / "a.npy", VALUES.astype(">f8"))
    np.savez(tmp_path / "a.npz", first=VALUES, second=1j * VALUES)
    np.save(tmp_path / "cube.npy", np.ones((2, 2, 2)))
    np.save(tmp_path / "pickled.npy", np.array([[{}]], dtype=object))
    assert_array_equal(read_table(tmp_path / "a.npy").data, VALUES)
    assert_array_equal(read_table(tmp_path / "a.npy", transpose=True).data, VALUES.T)
    assert_array_equal(read_table(tmp_path / "a.npz", sheet="second").data, 1j * VALUES)
    for name, message in [("a.npz", "sheet option"), ("cube.npy", "3-D"), ("pickled.npy", "Obj")]:
        with pytest.raises(ValueError, match=message):
            read_table(tmp_path / name)


def test_the_sheet_with_numbers_is_found_and_two_need_a_choice(tmp_path):
    for count in (1, 2):
        with pd.ExcelWriter(tmp_path / f"{count}.xlsx") as book:
            pd.DataFrame({"About": ["made in 2024"]}).to_excel(book, sheet_name="Notes")
            for factor in range(1, count + 1):
                (factor * clean_frame()).to_excel(book, sheet_name=f"Data{factor}")
    assert_clean(read_table(tmp_path / "1.xlsx"))
    assert_clean(read_table(tmp_path / "2.xlsx", sheet=2))
    assert_array_equal(read_table(tmp_path / "2.xlsx", sheet="Data2").data, 2 * VALUES)
    with pytest.raises(ValueError, match="'Data1', 'Data2'"):
        read_table(tmp_path / "2.xlsx")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    table = read_table("-")
    assert_clean(table)
    assert table.notes[0].startswith("Read standard input")


def test_notes_say_what_was_read_and_set_aside():
    notes = read("Title\n" + SEMICOLONS.replace(".", ",") + "Total;1;2\n").notes
    assert notes == (
        "Read the input (semicolon-separated text in UTF-8, with decimal commas): "
        "3 rows of 2 variables.",
        "Set aside line(s) 1 above the data, starting 'Title'.",
        "Set aside line(s) 6 below the data, starting 'Total'.",
        "Column names are from line 2.",
        "Set aside column(s) 'date' as dates.",
        "1 cell(s) are missing, the first at line 4, column 3 ('bêta').",
    )


RATINGS = "a,b\n" + "1,2\n5,3\n2,4\n" * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("7.5", "about 7"), r"line 3, column 2 \('a'\): 'about 7' is not a number"),
        (CLEAN.replace("1234.5", "oops"), r"line 2, column 2 \('a'\): 'oops'"),
        (CLEAN.replace(",0.5", ",TRUE"), "line 4, column 3"),
        (CLEAN.replace("7.5", "7.5²"), "line 3, column 2"),
        (CLEAN.replace("7.5", "inf"), "line 3, column 2.*infinite"),
        (CLEAN.replace("7.5", "7.5%"), "line 3, column 2.*percent sign"),
        (CLEAN.replace("1234.5", "1,234.5"), "line 2.*4 cell"),
        (CLEAN.replace("7.5", '"7.5'), "line 3 opens a quotation"),
        (CLEAN.removesuffix(",0.5\n"), "line 4.*2 cell"),
        (CLEAN + CLEAN, "line 5, column 2"),
        ("a,b\nx,3\n4,5\n6,8\n", "line 2, column 1"),
        ("1.5,x\n2.5,3\n4.5,1\n", "line 1, column 2"),
        ("a,b\n1.5,2\n4,1\n7,2\nabsent,\n3,3\n", "line 5, column 1"),
        ("a,b\n1.5 kg,2\n2.5 kg,7\n", "line 2, column 1"),
        ("a;b\n1,5;2,5\n3,5;4.25\n", "line 3, column 2"),
        ("a;b\n1.234;5\n2.345;7\n", "line 2, column 1.*decimal option"),
        ('a,b\n"1,234",5\n"2,345",7\n', "line 2, column 1.*decimal option"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "2 names but line 2 has 4"),
        ("a,b\n1,5,2\n7,5,4\n3,1,8\n", "2 names but line 2 has 3"),
        ("10107,14593,11850\n.1,.2,.3\n.3,.1,.2\n", "header option to 1"),
        ("1,2,3\n3,1,2\n2,2,1\n", "header option to 1"),
        (RATINGS + "3,99\n", "line 11, column 2.*na_values option to 99"),
        (RATINGS + "-999,3\n", "line 11, column 1.*na_values option to -999"),
        ("d,a\nx,1,5\ny,2,5\n", "2 names but line 2 has 3"),
        ("nm,400,402,410\nx,1,2,3\ny,4,1,2\nz,3,3,1\n", "header option to 1"),
        ('{"a":[1,2,3],\n"b":[4,5,6]}', "JSON"),
        ("", "empty"),
        ("a,b\n", "no rows of numbers"),
        ("id,name\n1,x\n2,y\n", "no column of numbers"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
        (b"PAR1\x15 cut short", "cannot be read as Parquet"),
        (bytes(range(256)), "not"),
    ],
)
def test_bad_files_get_their_place_and_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous():
    assert read("a;b\n1.234;5\n2.345;7\n", decimal=",").data["a"].tolist() == [1234, 2345]
    assert read("a;b\n1.234;5\n2.345;7\n", decimal=".").data["a"].tolist() == [1.234, 2.345]
    assert read("1,2,3\n3,1,2\n2,2,1\n", header=1).data.shape == (2, 3)
    assert read("1,2,3\n3,1,2\n2,2,1\n", header="none").data.shape == (3, 3)
    assert read(RATINGS + "refused,99\n3,99\n", na_values=[99, "Refused"]).data.shape == (10, 2)
    assert read(RATINGS + "3,99\n", na_values="NA").data["b"].max() == 99
    assert list(read(CLEAN.replace("7.5", "oops"), exclude="a").data) == ["bêta"]
    assert list(
        read("цена:b\n1.5:2\n7:3\n".encode("cp1251"), encoding="cp1251", separator=":").data
    ) == ["цена", "b"]


@pytest.mark.parametrize(
    "options",
    [{"header": 0}, {"decimal": ";"}, {"separator": "ab"}, {"prices": "yes"}, {"order": "up"},
     {"encoding": "nope"}, {"columns": ["z"]}, {"exclude": "z"}, {"header": 9}],
)  # fmt: skip
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read(CLEAN, **options)


def test_a_decimal_comma_far_down_is_found():
    text = "a;b\n" + "1.000;3\n2;7\n" * 250 + "5;0,5\n" + "4;2\n" * 500
    data = read(text).data
    assert (data.iloc[0, 0], data.iloc[500, 1]) == (1000, 0.5)


NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)).round(4), columns=list("xyz"))
LABELS = {
    "anything": range(1, 13),
    "": [3, 9, 4, 1, 20, 7, 8, 2, 30, 11, 5, 6],
    "filtered": [1, 2, 3, 5, 6, 7, 10, 11, 12, 13, 15, 16],
    "SubjectID": [507, 112, 930, 41, 77, 600, 5, 81, 19, 250, 333, 8],
    "patient_id": ["A1", *range(200, 233, 3)],
    "when": [202401 + month for month in range(12)],
    "Year": [1990, 1995] * 6,
    "time": np.arange(12) / 4,
    "ticker": ["NA", "7203", *"ABCDEFGHIJ"],
    "stamp": [f"{day} Jan 2024" for day in range(1, 13)],
}


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("name", LABELS)
def test_labels_are_not_variables(name, separator):
    frame = pd.concat([pd.Series(LABELS[name], name=name), NOISE], axis=1)
    table = read(frame.to_csv(index=False, sep=separator))
    assert_array_equal(table.data, NOISE)
    assert any(note.startswith("Set aside column") for note in table.notes)
    assert name != "ticker" or list(table.data.index) == LABELS[name]


@pytest.mark.parametrize("name", ["time", "NO", "index", "ID", "day", "acid", "valid", "DATE"])
def test_measurements_with_such_names_are_variables(name):
    assert read(NOISE.rename(columns={"x": name}).to_csv(index=False)).data.shape == (12, 3)


def test_headers_of_numbers_and_no_header():
    for names in (range(3), range(2001, 2004)):
        for index in (True, False):
            assert_array_equal(read(NOISE.set_axis(names, axis=1).to_csv(index=index)).data, NOISE)
    for separator in ",; \t":
        assert_array_equal(read(NOISE.to_csv(sep=separator, header=False)).data, NOISE)
    assert list(read(NOISE.to_csv(sep=" ", index_label=False)).data) == list("xyz")
    assert list(read("# x y z\n" + NOISE.to_csv(sep=" ", header=False, index=False)).data) == list(
        "xyz"
    )


def test_an_unlabelled_total_is_set_aside():
    assert_array_equal(
        read(pd.concat([NOISE, NOISE.sum().to_frame().T]).to_csv(index=False)).data, NOISE
    )


def test_choosing_columns():
    text = "id,A1,A2,B1,B2,A1\n1,2,3,4,5,6\n2,7,1,9,3,2\n3,1,1,2,8,8\n"
    for options, names in [
        ({}, ["A1", "A2", "B1", "B2", "A1 (2)"]),
        ({"columns": ["b2", "A1"]}, ["B2", "A1"]),
        ({"columns": "id:B1", "exclude": 3}, ["A1", "B1"]),
        ({"columns": "id,B*"}, ["id", "B1", "B2"]),
    ]:
        assert list(read(text, **options).data) == names


def test_transpose():
    assert_clean(read(clean_frame().T.to_csv(), transpose=True))
    text = "marker,chr,p1,p2,p3\nrs1,1,0,2,1\nrs2,1,2,bad,0\nrs3,2,1,1,2\n"
    data = read(text, transpose=True, exclude=["chr", "rs2"]).data
    assert data.to_dict("list") == {"rs1": [0, 2, 1], "rs3": [1, 1, 2]}
    assert list(data.index) == ["p1", "p2", "p3"]
    with pytest.raises(ValueError, match=r"line 3 \('rs2'\), column 4: 'bad'"):
        read(text, transpose=True)


def test_wide_genotypes_keep_every_marker():
    counts = np.random.default_rng(0).integers(0, 3, (12, 3000))
    assert_array_equal(read(pd.DataFrame(counts).add_prefix("rs").to_csv()).data, counts)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(3, 15), st.integers(2, 6)),
    power=st.sampled_from([-150, -8, 0, 3, 8, 150]),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|.", ",,"]),
    header=st.booleans(),
    index=st.booleans(),
)
def test_any_table_survives_saving(seed, shape, power, marks, header, index):
    values = np.random.default_rng(seed).normal(size=shape) * 10.0**power
    values[1, 1] = np.nan
    frame = pd.DataFrame(values).add_prefix("v").rename(index="r{}".format)
    text = frame.to_csv(sep=marks[0], decimal=marks[1], header=header, index=index, na_rep="NA")
    assert_allclose(read(text).data, values, rtol=1e-12)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(("marks", "gap"), [(",.", ""), (";,", "NA"), (" .", "NA"), ("\t.", "?")])
def test_wide_tables_with_gaps_and_words(marks, gap, index):
    values = np.random.default_rng(0).normal(size=(5, 250)).round(4)
    values[0, 0] = values[4, 249] = values[2, 7] = np.nan
    frame = pd.DataFrame(values, ["a", "b c", "NA", "d", "e"]).add_prefix("v")
    options = {"sep": marks[0], "decimal": marks[1], "na_rep": gap, "index": index}
    assert_array_equal(read(frame.to_csv(**options)).data, values)
    frame["v240"] = [1, 2, 7, "TRUE", 4]
    with pytest.raises(ValueError, match=f"line 5, column {241 + index} "):
        read(frame.to_csv(**options))


def test_rows_that_only_resemble_totals_or_comments_stay():
    assert list(read("name,a,b\n#1,1.5,2\nAda,3,4.5\nMax,7,1\n").data.index) == ["#1", "Ada", "Max"]
    assert len(read("name,a,b\nAl,1.5,2\nAda,3,4.5\nMean,2,3\nMax,3,4.5\n").data) == 2


def test_plink_raw_files_give_only_their_markers():
    text = "FID IID PAT MAT SEX PHENOTYPE rs1_A rs2_C\nf a 0 0 1 -9 0 NA\nf b 0 0 2 -9 2 1\n"
    assert_array_equal(read(text).data, [[0, np.nan], [2, 1]])
