"""The bytes of a path, standard input or a file object, unpacked, and their format."""

from __future__ import annotations

import bz2
import gzip
import importlib
import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

from rmtest.tools.matrix import name_some

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]

_DECOMPRESS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.decompress,
    b"\xfd7zXZ\x00": lzma.decompress,
    **{b"BZh%d1AY&SY" % level: bz2.decompress for level in range(1, 10)},
}
_FORMATS = {
    b"PK\x03\x04": "Excel",
    b"\xd0\xcf\x11\xe0": "Excel",
    b"PAR1\x15": "Parquet",
    b"\x93NUMPY": "NumPy",
}
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "a Zstandard archive: unpack it with zstd -d",
    b"\x6c\x1b\x01": "a PLINK .bed file: give its path, uncompressed, beside its .bim and .fam",
    b"\x89HDF": "an HDF5 file: save it as CSV, Parquet or NumPy",
    b"$FL2": "an SPSS file: save it as CSV",
    b"<stata_dta>": "a Stata file: save it as CSV",
    **dict.fromkeys([b'{"', b"[{", b"{\n", b"[\n", b"[["], "JSON: save its table as CSV"),
    **dict.fromkeys([b"<?xml", b"<html", b"<!DOCTYPE"], "XML or HTML: save its table as CSV"),
    b"%PDF": "a PDF: save its table as CSV",
}
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def as_path(source: Source) -> Path | None:
    """The path that `source` names, or None for a stream."""
    if isinstance(source, str | os.PathLike) and source != "-":
        return Path(os.path.expanduser(source))
    return None


@contextmanager
def naming(source: Source) -> Iterator[str]:
    """Give the name of `source`, and start the message of any ValueError with it."""
    if isinstance(source, str | os.PathLike):
        name = "standard input" if source == "-" else Path(source).name or str(source)
    elif hasattr(source, "read"):
        name = "the input"
    else:
        kind = type(source).__name__
        raise TypeError(f'source must be a path, "-" or a binary file object, not a {kind}')
    try:
        yield name
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def optional(module: str, extra: str) -> Any:
    """Import a package that only some formats need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this format needs {module.partition('.')[0]}, which comes with rmtest's "
            f"'{extra}' extra: install one or the other"
        ) from error


def choose_part(names: Sequence[str], sheet: str | int | None, kind: str) -> str:
    """Pick a sheet, an archive's member or an array, by name or by its number from 1."""
    if not names:
        raise ValueError(f"there is no {kind} to read")
    if sheet is None:
        if len(names) == 1:
            return names[0]
        raise ValueError(
            f"there is more than one {kind} to read: set the sheet option to one of "
            f"{name_some(names, 20)}"
        )
    for name in names:
        if str(sheet) in (name, name.removesuffix(".npy")):
            return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(
        f"there is no {kind} {sheet!r}: set the sheet option to one of "
        f"{name_some(names, 20)}, or to its number counting from 1"
    )


def load(source: Source, sheet: str | int | None) -> tuple[bytes, str]:
    """Return the unpacked content and its format: text, Excel, Parquet or NumPy."""
    path = as_path(source)
    stream: Any = sys.stdin.buffer if source == "-" else source
    content = path.read_bytes() if path else stream.read()
    if not isinstance(content, bytes):
        raise TypeError('a file object must be opened in binary mode ("rb")')
    try:
        content = _unpack(content, sheet)
    except _ARCHIVE_ERRORS as error:
        raise ValueError(f"the archive is damaged, cut short or locked ({error})") from error
    if not content or content.isspace():
        raise ValueError("the file is empty")
    for magic, advice in _UNSUPPORTED.items():
        if content.startswith(magic):
            raise ValueError(f"this is {advice}")
    return content, next((v for k, v in _FORMATS.items() if content.startswith(k)), "text")


def _unpack(content: bytes, sheet: str | int | None) -> bytes:
    for magic, decompress in _DECOMPRESS.items():
        if content.startswith(magic):
            content = decompress(content)
            break
    if content[257:263] in (b"ustar\x00", b"ustar "):
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            names = [member.name for member in tar if member.isfile()]
            member: Any = tar.extractfile(_choose_member(names, sheet))
            return member.read()
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            is_workbook = "[Content_Types].xml" in names or "mimetype" in names
            return content if is_workbook else archive.read(_choose_member(names, sheet))
    return content


def _choose_member(names: list[str], sheet: str | int | None) -> str:
    # macOS packs a hidden companion beside each file.
    visible = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    return choose_part(visible, sheet, "archive member")
