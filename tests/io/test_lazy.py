import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rmtest.io import chunks, read_table

zarr = pytest.importorskip("zarr")
bed_reader = pytest.importorskip("bed_reader")
pytest.importorskip("dask.array")

VALUES = np.exp(np.random.default_rng(0).normal(size=(120, 4)))
FRAME = pd.DataFrame(VALUES, pd.date_range("2024-01-01", periods=120, name="date"), list("abcd"))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 25 * 4 * 8)


def save_parts(frame, folder, size=10):
    for part, start in enumerate(range(0, len(frame), size)):
        frame.iloc[start : start + size].to_parquet(folder / f"part.{part}.parquet")
    (folder / "_SUCCESS").touch()


def test_zarr_is_chunked_along_its_longer_side(tmp_path):
    group = zarr.open_group(tmp_path, mode="w")
    group.create_array("tall", data=VALUES, chunks=(10, 2))
    group.create_array("wide", data=VALUES.T.astype("int8"), chunks=(4, 100))
    tall, wide = (read_table(tmp_path, sheet=name).data.values for name in ("tall", "wide"))
    assert (tall.chunksize, wide.chunksize, wide.dtype) == ((20, 4), (4, 25), float)
    assert_array_equal(tall, VALUES)
    assert_array_equal(wide, VALUES.T.astype("int8"))
    with pytest.raises(ValueError, match="'tall', 'wide'"):
        read_table(tmp_path)


def test_zarr_takes_the_options(tmp_path):
    zarr.create_array(tmp_path, data=VALUES[::-1].T.copy())
    data = read_table(tmp_path, transpose=True, exclude=2, prices=True, order="newest-first").data
    assert_allclose(data.values, FRAME.pct_change().iloc[1:, [0, 2, 3]])
    assert list(data.columns) == [1, 3, 4]


@pytest.mark.parametrize("size", [10, 120])
def test_parquet_parts_keep_their_order(tmp_path, size):
    save_parts(FRAME.reset_index(drop=True).assign(row=range(120), site="x"), tmp_path, size)
    data = read_table(tmp_path).data
    assert_array_equal(data.values, VALUES)
    assert list(data.columns) == list("abcd")
    assert 20 <= data.values.chunksize[0] <= 25


@pytest.mark.parametrize("rows", [slice(None, None, -1), np.random.default_rng(0).permutation(120)])
def test_parquet_prices_follow_their_dates(tmp_path, rows):
    save_parts(FRAME.iloc[rows], tmp_path)
    data = read_table(tmp_path, prices=True, columns="b:d").data
    assert_allclose(data.values, FRAME.pct_change().iloc[1:, 1:])
    assert list(data.rows) == list(FRAME.index[1:])
    assert min(data.values.chunks[0]) > 1


def test_variables_are_read_only_when_computed(tmp_path):
    save_parts(FRAME, tmp_path)
    values = read_table(tmp_path).data.values
    save_parts(2 * FRAME, tmp_path)
    assert_array_equal(values, 2 * VALUES)


def test_bad_folders(tmp_path):
    with pytest.raises(ValueError, match=r"no \.parquet files"):
        read_table(tmp_path)
    FRAME.astype(str).to_parquet(tmp_path / "0.parquet")
    with pytest.raises(ValueError, match="not stored as numbers"):
        read_table(tmp_path, columns="a")
    FRAME[["a", "b", "c"]].to_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"differ in column\(s\) 'd'"):
        read_table(tmp_path)


def test_bed(tmp_path):
    counts = np.random.default_rng(0).choice([0, 1, 2, np.nan], (10, 50))
    path = tmp_path / "study.v1.bed"
    bed_reader.to_bed(path, counts, properties={"chromosome": ["1"] * 45 + ["23"] * 5})
    table = read_table(path)
    assert table.data.values.chunks == ((10,), (10, 10, 10, 10, 5))
    assert_array_equal(table.data.values, counts[:, :45])
    assert (table.data.rows[0], table.data.columns[-1]) == ("iid1", "sid45")
    assert "5 marker(s)" in table.notes[-1]
    assert_array_equal(read_table(path, columns="*").data.values, counts)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut short"):
        read_table(path)
    path.with_suffix(".fam").unlink()
    with pytest.raises(ValueError, match=r"study\.v1\.fam"):
        read_table(path)
