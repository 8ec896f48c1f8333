import os

import pytest

from rmtest.io import write_text


def test_a_link_and_permissions_survive(tmp_path):
    target, link = tmp_path / "report", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_text(link, "λ")
    assert target.read_bytes() == "λ".encode()
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "report").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*report"):
        write_text(tmp_path / "report", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
