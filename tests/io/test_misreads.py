"""Files that could be misread in silence give the right table, or an error that names the cause."""

import gzip
from io import BytesIO

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xarray
import zarr
from bed_reader import to_bed
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from rmtest.io import chunks, read_table

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(5, 2, (40, 4)).round(3), columns=list("abcd"))
ITEMS = pd.DataFrame(RNG.integers(1, 6, (60, 4)), columns=list("abcd")).astype(float)
PEOPLE = NOISE.rename(index="p{}".format).rename_axis("name")
DAYS = pd.bdate_range("2024-01-01", periods=40, name="Date")


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(BytesIO(content), **options)


@pytest.fixture(params=["text", "Parquet", "folder"])
def saved(request, tmp_path):
    """Read a frame back from each kind of file that has labels."""

    def saved(frame, **options):
        if request.param == "text":
            return read(frame.to_csv(index=frame.index.name is not None), **options)
        frame.to_parquet(tmp_path / "0.parquet")
        return read_table(
            tmp_path if request.param == "folder" else tmp_path / "0.parquet", **options
        )

    return saved


def coded(frame, codes, rows=(3, 7, 11)):
    frame = frame.copy()
    frame.iloc[list(rows), : len(codes)] = codes
    return frame


@pytest.mark.parametrize(
    "codes", [[98, 99], [-8, -9], [88], [-32768], [1e20], [-1], [8, 9]], ids=str
)
def test_missing_codes_are_named_and_the_remedy_works(codes, saved):
    frame = coded(ITEMS, codes)
    with pytest.raises(ValueError, match="looks like a code") as error:
        saved(frame)
    listed = str(error.value).split("option to ")[1].split(" if")[0].split(" and ")
    assert set(map(float, listed)) == set(codes)
    assert_array_equal(saved(frame, na_values=listed).data.values, frame.mask(frame.isin(codes)))
    assert_array_equal(saved(frame, na_values="NA").data.values, frame)


@pytest.mark.parametrize("dtype", [float, "float32"])
def test_a_code_among_wide_returns(dtype, saved):
    returns = coded(NOISE.assign(a=np.linspace(-35, 45, 40).round(2)), [-99.99], [5]).astype(dtype)
    with pytest.raises(ValueError, match=r"option to -99\.99 if"):
        saved(returns)
    assert np.isnan(saved(returns, na_values=-99.99).data.values).sum() == 1


@pytest.mark.parametrize("codes", [(98, 99), (-9, -8), (99, 88), (-999, 99)])
def test_two_codes_in_one_column_do_not_hide_each_other(codes, saved):
    frame = coded(coded(ITEMS, codes[:1], rows=[2]), codes[1:], rows=[9])
    with pytest.raises(ValueError, match=f"option to {codes[0]} and {codes[1]} if"):
        saved(frame)


def test_listing_one_code_does_not_hide_another(saved):
    with pytest.raises(ValueError, match="option to 99 if"):
        saved(coded(ITEMS, [-999, 99]), na_values=[-999])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.integers(1, 10, size),
        lambda rng, size: rng.integers(-3, 4, size),
        lambda rng, size: rng.choice([-1, 1], size),
        lambda rng, size: rng.choice([4, 6, 8], size),
        lambda rng, size: rng.integers(0, 100, size),
        lambda rng, size: rng.negative_binomial(0.5, 1 / (1 + rng.lognormal(0, 2, size[1])), size),
    ],
)
def test_scales_and_counts_hold_no_codes(draw, rng):
    values = draw(rng, (100, 300))
    assert_array_equal(read(pd.DataFrame(values).add_prefix("v").to_csv()).data, values)


def test_a_code_in_a_later_chunk_stops_the_computation(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20 * 4 * 8)
    zarr.save_array(tmp_path, coded(ITEMS, [-999], [45]).to_numpy())
    values = read_table(tmp_path).data.values
    with pytest.raises(ValueError, match="row 46, variable 1: -999"):
        values.compute()


def test_minus_infinity_can_be_listed(saved):
    frame = coded(NOISE, [-np.inf], [2])
    with pytest.raises(ValueError, match="option to -inf"):
        saved(frame)
    assert_array_equal(saved(frame, na_values="-inf").data.values, frame.replace(-np.inf, np.nan))


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding", [{"_FillValue": 0.0}, {"_FillValue": 3, "dtype": "int16", "scale_factor": 0.001}]
)
def test_zarr_fill_values_are_missing(version, encoding, tmp_path):
    values = coded(NOISE, [np.nan]).to_numpy()
    dataset = xarray.Dataset({"sst": (("time", "site"), values)})
    dataset.to_zarr(tmp_path, mode="w", zarr_format=version, encoding={"sst": encoding})
    assert_allclose(read_table(tmp_path).data.values, values)


SUMMARIES = PEOPLE.agg(["mean", "std", "count", "sum"]).round(2)
SUMMARIES.index = pd.Index(["Mean", "SD", "N", "Total"], name="name")


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ([], ["Mean", "SD", "N"]),
        ([], ["N", "Mean"]),
        ([], ["SD"]),
        (["Total"], []),
    ],
)
def test_summary_rows_are_set_aside(top, bottom, labelled, saved):
    frame = pd.concat([SUMMARIES.loc[top], PEOPLE, SUMMARIES.loc[bottom]])
    table = saved(frame if labelled else frame.reset_index(drop=True))
    assert_array_equal(table.data.values, PEOPLE)
    assert any(note.startswith("Set aside") and "the data" in note for note in table.notes)


@pytest.mark.parametrize(
    "labels", [["ND", "NE", "SD"], ["Ada", "Min", "Max"], ["Average", "Poor", "Average"]]
)
def test_rows_that_are_only_named_like_summaries_stay(labels, saved):
    frame = PEOPLE.set_axis(pd.Index([*PEOPLE.index[:-3], *labels], name="name"))
    assert_array_equal(saved(frame).data.values, PEOPLE)


def test_summaries_at_both_ends(saved):
    frame = pd.concat([SUMMARIES.loc[["Total"]], PEOPLE, SUMMARIES.loc[["SD"]]])
    assert_array_equal(saved(frame).data.values, PEOPLE)


def test_summaries_under_any_name():
    foreign = SUMMARIES.set_axis(["Moyenne", "Ecart-type", "Effectif", "Somme"])
    for summaries in (foreign, PEOPLE.describe().round(3)):
        assert_array_equal(read(pd.concat([PEOPLE, summaries]).to_csv()).data, PEOPLE)


@given(st.integers(0, 1000), st.integers(6, 30), st.sampled_from([1e-9, 1, 1e9]))
@settings(max_examples=30)
def test_a_total_is_found_in_any_units_and_data_is_kept(seed, nrows, unit):
    frame = pd.DataFrame(unit * np.random.default_rng(seed).normal(size=(nrows, 4))).add_prefix("v")
    for each in (frame, pd.concat([frame, frame.sum().to_frame().T])):
        assert_allclose(read(each.to_csv(index=False)).data, frame)


def test_south_dakota_above_a_total():
    frame = pd.concat([PEOPLE.rename(index={"p39": "SD"}), SUMMARIES.loc[["Total"]]])
    assert_array_equal(
        read(frame.to_csv() + "Notes\nMean,1,2,3,4\nSource: a survey\n").data, PEOPLE
    )


@pytest.mark.parametrize(
    "rows",
    [
        "Transform:,5,5,2,1\n",
        "factors,1,0,0,1\ntransform,5,5,2,1\n",
        ",-,-,-,-\nTransform:,5,5,2,1\n",
    ],
)
def test_transformation_codes_and_series_in_levels(rows):
    levels = NOISE.cumsum().round(3).set_axis(DAYS.strftime("%m/%d/%Y"))
    table = read("sasdate,a,b,c,d\n" + rows + levels.to_csv(header=False) + ",,,,\n")
    assert_array_equal(table.data, levels)
    assert table.data.index.equals(DAYS)
    assert "in levels" in table.notes[-1]


def test_one_nul_byte_is_not_utf_16():
    for name in ("a", "ab"):
        with pytest.raises(ValueError, match="NUL bytes"):
            read(f"{name}\0,b,c,d\n" + NOISE.round(3).to_csv(header=False, index=False))


def test_only_levels_are_called_levels(saved):
    assert "in levels" in saved(NOISE.cumsum()).notes[-1]
    for table in (saved(NOISE), saved(NOISE.cumsum(), prices=True)):
        assert "in levels" not in " ".join(table.notes)


@pytest.mark.parametrize("title", ["Region,Year,,,", ",Sales,,,", "Region,Sales,Sales,Sales,Sales"])
@pytest.mark.parametrize("years", [[2001, 2002, 2003, 2004], [1990, 1995, 2005, 2020]])
def test_years_under_a_merged_title(title, years):
    data = read(f"{title}\n" + PEOPLE.set_axis(years, axis=1).rename_axis(None).to_csv()).data
    assert_array_equal(data, PEOPLE)
    assert list(data) == list(map(str, years))


@pytest.mark.parametrize("items", [list("abcd"), [1, 2, 3, 4]])
@pytest.mark.parametrize("shuffled", [False, True])
def test_long_format_is_named(items, shuffled, saved):
    wide = NOISE.set_axis(items, axis=1).rename_axis("id")
    long = wide.reset_index().melt("id", var_name="item").infer_objects()
    long = long.sample(frac=0.9, random_state=0, ignore_index=True) if shuffled else long
    with pytest.raises(ValueError, match=r"long format.*pivot\(index='id', columns='item'"):
        saved(long)
    assert "long format" in saved(long.assign(rt=RNG.normal(size=len(long)))).notes[-1]
    assert saved(long, columns="value").data.values.shape == (len(long), 1)


@pytest.mark.parametrize("by_ticker", [False, True])
@pytest.mark.parametrize("form", ["to_csv", "to_excel", "to_parquet"])
def test_quotes_give_closing_prices_by_ticker(by_ticker, form):
    close = (NOISE + 100).set_axis(["AAPL", "LOW", "BRK-B", "BP.L"], axis=1).set_axis(DAYS)
    fields = {"Close": close, "High": close + 1, "Volume": (close * 1000).round()}
    quotes = pd.concat(fields, axis=1, names=["Price", "Ticker"])
    quotes = quotes.swaplevel(axis=1).sort_index(axis=1) if by_ticker else quotes
    getattr(quotes, form)(file := BytesIO())
    data = read(file.getvalue(), prices=True).data
    assert sorted(data) == sorted(close)
    assert_allclose(data[close.columns], close.pct_change()[1:])
    assert data.index.equals(DAYS[1:]) and data.index.name == "Date"
    assert list(read(file.getvalue(), prices=True, columns="LOW,AAPL").data) == ["LOW", "AAPL"]
    assert read(file.getvalue(), prices=True, columns="*High*").data.shape == (39, 4)


def test_companies_named_like_fields_are_assets():
    names = ["Close Brothers", "Low & Bonar", "OPEN", "d"]
    prices = (NOISE + 100).set_axis(names, axis=1)
    assert list(read(prices.to_csv(index=False), prices=True).data) == names


def test_the_header_option_chooses_among_tables():
    months = NOISE.set_axis(pd.period_range("1990-01", periods=40, freq="M").strftime("%Y%m"))
    years = NOISE.iloc[:12, :].set_axis(range(1990, 2002))
    text = (
        "This file was created using the 202401 database.\nThe rate is from Ibbotson, Inc.\n\n"
        f"{months.to_csv()}\n Annual Factors: January-December \n{years.to_csv()}\nCopyright 2024\n"
    )
    with pytest.raises(ValueError, match="header option to 4 or 47"):
        read(text)
    assert_array_equal(read(text, header=4).data, months)
    assert_array_equal(read(text, header=47).data, years)


def test_tables_under_one_header_of_numbers():
    table = PEOPLE.set_axis([1, 2, 3, 4], axis=1).to_csv()
    assert_array_equal(read(f"{table}\nSecond\n{table}", header=1).data, PEOPLE)


WRITERS = {
    "Stata 114": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "Stata 118": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "SPSS": lambda frame, path: pyreadstat.write_sav(frame, path),
    "SAS 5": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
    "SAS 8": lambda frame, path: pyreadstat.write_xport(frame, path),
    "Feather": lambda frame, path: frame.to_feather(path),
    "MATLAB": lambda frame, path: savemat(path, {"X": frame.to_numpy(), "n": 40}, appendmat=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name, tmp_path):
    frame = coded(NOISE, [np.nan, 0.0])
    WRITERS[name](frame, str(tmp_path / "data"))
    assert_allclose(read_table(tmp_path / "data").data, frame, rtol=1e-14)
    assert_allclose(read(gzip.compress((tmp_path / "data").read_bytes())).data, frame, rtol=1e-14)


def test_labelled_answers_are_their_codes_and_declared_codes_missing(tmp_path):
    labels = {"a": {1: "never", 5: "always"}}
    pyreadstat.write_sav(
        coded(ITEMS, [6]),
        tmp_path / "a.sav",
        variable_value_labels=labels,
        missing_ranges={"a": [6]},
    )
    assert_array_equal(read_table(tmp_path / "a.sav").data, coded(ITEMS, [np.nan]))
    ITEMS.astype(int).to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    assert_array_equal(read_table(tmp_path / "a.dta").data, ITEMS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"##fileformat=VCFv4.2\n#CHROM\tPOS\tQUAL\n1\t10\t29\n", "plink2 --vcf FILE --make-bed"),
        (gzip.compress(b"##fileformat=VCFv4.2\n", mtime=0), "plink2 --vcf"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1\n", r"ends in \.mtx"),
        (gzip.compress(b"X\n\x00\x00\x00\x03", mtime=0), "write.csv"),
        (b"\x01\x00\x00\x00\x00\x07\x81\xff" * 9, "nor a format that rmtest reads"),
    ],
)
def test_formats_that_are_not_read_are_named(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("цена,объём", "cp1251"),
        ("Wartość,Długość", "cp1250"),
        ("价格,成交量", "gbk"),
        ("価格,出来高", "cp932"),
    ],
)
def test_another_code_page_is_asked_for(names, encoding):
    content = f"{names}\n1.5,2\n2.5,7\n".encode(encoding)
    with pytest.raises(ValueError, match="set the encoding option"):
        read(content)
    assert list(read(content, encoding=encoding).data) == names.split(",")


def test_windows_1252_is_shown_since_it_may_be_wrong():
    names = "Ação,Größe,µg/m³,Hæð"
    assert list(read(f"{names}\n1.5,2,3,4\n2.5,7,1,1\n".encode("cp1252")).data) == names.split(",")
    notes = read("Příjem,b\n1.5,2\n2.5,7\n".encode("cp1250")).notes
    assert "gives 'Pøíjem'. If that is garbled, set the encoding option" in notes[1]


def test_partitions_are_columns(tmp_path):
    frame = (NOISE + 100).assign(date=pd.date_range("2024-01-01", periods=40, freq="9D"))
    frame = frame.assign(month=frame["date"].dt.month, ticker=np.repeat(["A", "B"], 20))
    frame.drop(columns="ticker").to_parquet(tmp_path / "months", partition_cols=["month"])
    table = read_table(tmp_path / "months", prices=True, groups="month")
    assert_allclose(table.data.values, (NOISE + 100).pct_change()[1:])
    assert table.groups.tolist() == frame["month"][1:].astype(str).tolist()
    frame.drop(columns="month").to_parquet(tmp_path / "tickers", partition_cols=["ticker"])
    assert read_table(tmp_path / "tickers", groups="ticker").groups.tolist() == list(
        frame["ticker"]
    )
    with pytest.raises(ValueError, match=r"'ticker'.*would span two assets"):
        read_table(tmp_path / "tickers", prices=True)


def test_parts_may_store_a_column_in_different_types(tmp_path):
    ITEMS.astype(int).to_parquet(tmp_path / "0.parquet")
    NOISE.to_parquet(tmp_path / "1.parquet")
    assert_array_equal(read_table(tmp_path).data.values, pd.concat([ITEMS, NOISE]))


@pytest.mark.parametrize(
    ("autosomes", "others"),
    [
        (22, []),
        (22, [23, 24, 26]),
        (29, []),
        (29, [30, 31]),
        (38, [40]),
        (19, [20, 21, 23]),
        (40, ["Z"]),
    ],
)
def test_the_sex_chromosomes_of_each_species(autosomes, others, tmp_path):
    chromosomes = [*range(1, autosomes + 1), *others]
    properties = {"chromosome": list(map(str, chromosomes))}
    to_bed(tmp_path / "g.bed", np.ones((4, len(chromosomes))), properties=properties)
    assert read_table(tmp_path / "g.bed").data.values.shape == (4, autosomes)


def test_an_option_that_would_be_ignored_is_refused(saved):
    with pytest.raises(ValueError, match="sheet option does not apply"):
        saved(NOISE, sheet=1)
    with pytest.raises(ValueError, match="header option does not apply to Parquet"):
        read(NOISE.to_parquet(), header=2)
