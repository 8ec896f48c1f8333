import json
from pathlib import Path

import pandas as pd
import pytest

from rmtest.cli import main
from rmtest.simulate import spiked


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A table that is also data.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(spiked(60, 6, [9], rng=0), columns=[*"abcde", "β"]).round(6)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def run(data, capsys):
    """Run a command, and return its JSON."""

    def run(line):
        assert main([*line.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def refuse(data, capsys):
    """Run a command that must fail and change no file, and return its one line."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def refuse(line):
        before = files()
        assert main(line.split()) == 1
        out, err = capsys.readouterr()
        assert (out, err.count("\n"), files()) == ("", 1, before)
        return err

    return refuse
