"""A command replaces only its own earlier results, which it knows by a mark in each file."""

import os
import struct
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import atomic_write, check_writable

_CLOSING_BYTES = 16  # that may follow a mark: the end of a comment, or of a PNG file


def check_replaceable(
    paths: Iterable[Path],
    command: str,
    is_own: Callable[[Path], bool] | None = None,
    *,
    overwrite: bool,
    sources: Iterable[Path] = (),
) -> None:
    """Refuse to write `paths` if that would lose a file that `command` did not write.

    Args:
        is_own: Whether `command` wrote a file. By default, whether the file ends in its mark.
        sources: The files that the command reads. Not even `overwrite` replaces those.
    """
    present = [path for path in paths if os.path.lexists(path)]
    sources = [source for source in sources if source.exists()] if present else []
    if any(path.is_dir() for path in present):  # it goes with all that it holds
        sources += {folder for source in sources for folder in source.resolve().parents}
    read = set(map(_identity, sources))
    for path in present:
        if path.exists() and _identity(path) in read:
            raise OplearnError(f"{path} is one of the files to read. Write the results elsewhere.")
    is_own = is_own or (lambda path: has_mark(path, command))
    if not overwrite and (others := [path for path in present if not passes(is_own, path)]):
        raise OplearnError(
            f"This would replace {listing(others, 5)}, which `oplearn {command}` did not write. "
            "Choose another --out, or allow it with --overwrite."
        )


def passes(test: Callable[[Path], bool], path: Path) -> bool:
    """Return `test(path)`, or False if the file cannot be read."""
    try:
        return (path.is_file() or path.is_dir()) and test(path)
    except Exception:  # parsers meet a foreign file with every kind of exception
        return False


def mark(command: str) -> str:
    """Return the sentence with which a command ends its files, in a comment of their format."""
    return f"Written by oplearn {command}."


def has_mark(path: Path, command: str) -> bool:
    """Tell whether the file ends in the command's mark. A file to which text was added does not."""
    wanted = mark(command).encode()
    return wanted in tail(path, len(wanted) + _CLOSING_BYTES)


def tail(path: Path, size: int) -> bytes:
    """Return the last `size` bytes of a file."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read()


def marked_markup(text: str, command: str) -> str:
    """Return HTML, XML or Markdown with the command's mark in a last comment."""
    return f"{text}\n<!-- {mark(command)} -->\n"


def check_picture(path: Path, command: str, *, overwrite: bool, sources: Iterable[Path]) -> None:
    """Refuse now if `write_picture` would fail, or would lose a file of the user's."""
    check_writable(path)
    check_replaceable([path], command, overwrite=overwrite, sources=sources)


def write_picture(path: Path, image: bytes, command: str) -> None:
    """Write a PNG file with the mark in a text chunk, before the closing chunk's 12 bytes."""
    chunk = b"tEXtComment\0" + mark(command).encode()
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    with atomic_write(path) as draft:
        draft.write_bytes(image[:-12] + framed + image[-12:])


def _identity(path: Path) -> object:
    """Return a key that is the same for all names of a file.

    Some network drives number no files, and there the key is the resolved path.
    """
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
