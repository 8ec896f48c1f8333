import json
import socket

import numpy as np
import pytest
import zarr
from bed_reader import to_bed
from distributed import LocalCluster

from rmtest.cli import main, workers
from rmtest.simulate import spiked


@pytest.fixture
def tall(data):
    """Too many cells to be loaded at once."""
    values = spiked(40_000, 8, [3], rng=0)
    zarr.save_array("tall.zarr", values)
    return pytest.approx(np.linalg.eigvalsh(np.cov(values.T))[::-1], rel=1e-9)


def test_zarr_shows_a_bar_on_standard_error(tall, capsys):
    line = ["spikes", "tall.zarr", "--method", "gaussian", "--jobs", "2", "--json"]
    assert main(line) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["eigenvalues"] == tall
    assert "pass 1 over the data" in err
    assert main([*line, "--no-progress"]) == 0
    assert capsys.readouterr() == (out, "")


def test_a_parquet_folder_gives_the_result_of_the_csv(run, refuse, data, tmp_path):
    (tmp_path / "parts").mkdir()
    for part in (0, 1):
        data[30 * part : 30 * part + 30].to_parquet(f"parts/{part}.parquet", index=False)
    for command in ("spikes --method gaussian", "stability --n-resamples 19"):
        expected = run(f"{command} data.csv")["statistic"]
        assert run(f"{command} parts")["statistic"] == pytest.approx(expected)
    assert "overwrite the input" in refuse("spikes parts -o parts/0.parquet")


def test_bed_markers_are_linked_by_default(run, refuse):
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.2, 0.8, (2, 600)).repeat(15, axis=0)
    to_bed("g.bed", rng.binomial(2, frequencies).astype(float))
    record = run("report g.bed")
    assert record["spikes"]["treatment"]["linked_markers"]
    assert record["spikes"]["n_spikes"] == 1
    assert set(record["skipped"]) == {"independence", "sphericity", "marchenko_pastur", "audit"}
    assert not run("tracy-widom g.bed --no-linked-markers")["treatment"]["linked_markers"]
    assert "pruned" in run("independence g.bed --method schott")["input"][-1]
    assert "overwrite the input" in refuse("spikes g.bed -o g.fam")


def test_the_work_goes_to_the_scheduler(run, tall):
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **loopback) as cluster:
        there = f"--scheduler {cluster.scheduler_address}"
        assert run(f"spikes tall.zarr --method gaussian {there}")["eigenvalues"] == tall
        for_chunks = cluster.scheduler.n_tasks
        line = "tracy-widom data.csv --n-resamples 64"
        assert run(f"{line} {there}") == run(line)
        assert 0 < for_chunks < cluster.scheduler.n_tasks


def test_a_scheduler_that_does_not_answer(refuse, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot reach" in refuse(f"spikes data.csv --scheduler {address}")
