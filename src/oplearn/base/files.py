"""Writes that leave either the old file or the whole new one."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oplearn.base.errors import OplearnError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a hidden neighbour of `path`, with the same suffix, and rename it once written."""
    with _draft(Path(path)) as draft:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    plain = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(plain, indent=indent)


def to_toml(settings: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{text(k)} = {text(v)}' for k, v in value.items())}}}"
        return json.dumps(value, ensure_ascii=False)

    return "\n".join(f"{key} = {text(value)}" for key, value in settings.items())


def check_writable(path: PathLike) -> None:
    """Refuse now, before any long work, a file that could not be written afterwards."""
    with _draft(Path(path)) as draft:
        draft.touch()


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[None]:
    """Hold the lock file `path`. The system releases it when the process ends, however it ends."""
    check_writable(path)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise OplearnError(f"Another process is working in {path.parent}.") from None
    try:
        yield
    finally:
        lock.release()


def remove_drafts(folder: Path) -> None:
    """Delete the unfinished writes of a process that was killed."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}.partial*"):
        draft.unlink(missing_ok=True)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.parent / f".{uuid.uuid4().hex}.partial{path.suffix}"
    try:
        if path.is_dir():
            raise OplearnError(f"Cannot write {path}: it is a folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except (FileExistsError, NotADirectoryError) as error:
        raise OplearnError(f"Cannot write {path}: one of its folders is a file.") from error
    except OSError as error:
        raise OplearnError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
