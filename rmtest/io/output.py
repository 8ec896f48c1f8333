"""Write a file whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` as UTF-8. If that fails, a file already at `path` is left as it was.

    Parameters
    ----------
    path : path
        A symbolic link is followed, and an existing file keeps its permissions.
    text : str

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_text(f"{folder}/report.txt", "3 components")
    ...     pathlib.Path(folder, "report.txt").read_text()
    '3 components'
    """
    content, path = text.encode(), Path(path).expanduser()
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # a pipe or a device must not be replaced
        return
    target = path.resolve()
    draft = target.with_name(f".rmtest-{secrets.token_hex(8)}")
    try:
        if target.exists():
            target.open("ab").close()  # renaming would get round a read-only file
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()
