"""--scores, --loadings, --compare, and files of counts."""

import gzip
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy import io, sparse

from rmtest import SpikeTest, simulate
from rmtest.io import read_table


@pytest.fixture
def frame(run):
    frame = pd.DataFrame(simulate.spiked(120, 12, [8, 5], rng=0)).add_prefix("v")
    frame = frame.rename(columns={"v0": "=SUM(A1)"}).set_axis([f"p{i}" for i in range(120)])
    frame.to_csv("table.csv", index_label="id")
    return frame


@pytest.fixture
def counts(run, rng):
    means = rng.lognormal(0, 0.6, (3, 60))[np.arange(150) % 3] * rng.lognormal(0, 0.4, (150, 1))
    return sparse.csr_array(rng.poisson(means))


def test_scores_and_loadings_as_csv(frame, run):
    for _ in range(2):
        run("spikes table.csv --scores scores.csv --loadings loadings.csv")
    result = SpikeTest(frame).fit()
    scores, loadings = (pd.read_csv(f"{part}.csv", index_col=0) for part in ("scores", "loadings"))
    pd.testing.assert_frame_equal(scores, result.scores, check_names=False)
    np.testing.assert_allclose(loadings, result.loadings)
    assert loadings.index[0] == "'=SUM(A1)"


def test_they_destroy_no_file(frame, refuse):
    Path("other.csv").write_text("row,x\n1,2\n")
    assert "would replace other.csv" in refuse("spikes table.csv --scores other.csv")
    assert "overwrite the input" in refuse("spikes table.csv --loadings table.csv --force")
    assert "same path" in refuse("spikes table.csv --loadings new.csv --scores new.csv")
    assert "needs a .bed" in refuse("spikes table.csv --scores new.eigenvec")
    assert Path("other.csv").read_text() == "row,x\n1,2\n"


def test_scores_need_rows(frame, refuse):
    frame.corr().to_csv("matrix.csv")
    assert "needs the rows" in refuse("spikes matrix.csv --matrix --nobs 120 --scores scores.csv")


@pytest.mark.parametrize("people", [[f"{i:03}" for i in range(60)], ["1", "NA"] * 30])
def test_genotypes_give_an_eigenvec_file(people, run, rng):
    frequencies = rng.uniform(0.2, 0.8, 600) + rng.normal(0, 0.1, (2, 600))
    values = rng.binomial(2, frequencies.clip(0.05, 0.95)[np.arange(60) % 2]).astype(float)
    values[4] = np.nan
    families = [f"f{i // 2}" for i in range(60)]
    to_bed("cohort.bed", values, {"fid": families, "iid": people})
    run("spikes cohort.bed --scores cohort.eigenvec")
    header, *lines = (line.split("\t") for line in Path("cohort.eigenvec").read_text().splitlines())
    assert header == ["FID", "IID", "PC1"]
    assert [tuple(line[:2]) for line in lines] == list(zip(families, people, strict=True))
    assert lines.pop(4)[2] == "NA"
    assert sum(float(line[2]) ** 2 for line in lines) == pytest.approx(1)


def test_compare(frame, run):
    record = run("spikes table.csv --compare")
    counts = {row["criterion"]: row["count"] for row in record["comparison"]["table"]}
    assert len(counts) == 10
    assert counts["rmtest, to keep"] == counts["Parallel analysis"] == record["n_major"] == 2


def test_every_file_of_counts_gives_one_result(counts, run):
    io.mmwrite("cells.mtx", counts)
    io.mmwrite("genes_by_cells.mtx", counts.T)
    Path("ranger").mkdir()
    with gzip.open("ranger/s1_matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, counts.T)
    Path("ranger/s1_barcodes.tsv").write_text("".join(f"c{i}\n" for i in range(150)))
    pd.DataFrame({"id": range(60), "name": [f"g{i}" for i in range(60)]}).to_csv(
        "ranger/s1_features.tsv.gz", sep="\t", header=False, index=False
    )
    anndata.AnnData(counts).write_h5ad("cells.h5ad")
    anndata.AnnData(np.log1p(counts.toarray()), layers={"raw": counts}).write_h5ad("logs.h5ad")
    expected = SpikeTest(counts, family="counts").fit()
    for source in [
        "cells.mtx",
        "genes_by_cells.mtx --transpose",
        "ranger/s1_matrix.mtx.gz",
        "cells.h5ad",
        "logs.h5ad --sheet raw",
    ]:
        record = run(f"spikes {source}")
        assert (record["family"], record["n_major"]) == ("counts", 2)
        np.testing.assert_allclose(record["eigenvalues"], expected.eigenvalues)
    table = read_table("ranger/s1_matrix.mtx.gz", exclude="g1*").data
    assert sparse.issparse(table.values)
    assert (table.rows[0], table.columns[1]) == ("c0", "g2")
    assert run("spikes logs.h5ad --max-spikes 1")["family"] == "continuous"
    assert "depth" in run("report cells.mtx")["skipped"]["audit"]
    assert "depth" in run("tracy-widom cells.mtx")["input"][-1]


def test_bad_files_of_counts(counts, refuse):
    Path("broken.mtx").write_text("1,2\n3,4\n")
    assert "cannot be read as Matrix Market" in refuse("spikes broken.mtx")
    io.mmwrite("matrix.mtx", counts / 2)
    assert "not a whole number" in refuse("spikes matrix.mtx --family counts")
    for name in ("barcodes", "genes"):
        Path(f"{name}.tsv").write_text("a\nb\n")
    assert "belong to another matrix" in refuse("spikes matrix.mtx")
