import errno
from pathlib import Path

import pytest

import detexplain as dx
from detexplain.io.files import write_text


@pytest.mark.parametrize(
    ("number", "advice"),
    [(errno.EACCES, "such as Excel"), (errno.ENOSPC, "Free some space"), (errno.EROFS, "Choose a")],
)
def test_a_failed_write_names_its_cause_and_keeps_the_file(tmp_path, monkeypatch, number, advice):
    def refuse(*paths):
        raise OSError(number, "refused")

    write_text(tmp_path / "boxes.csv", "old")
    monkeypatch.setattr(Path, "replace", refuse)  # as Windows does for a file that is open
    with pytest.raises(dx.InputError, match=advice):
        write_text(tmp_path / "boxes.csv", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
