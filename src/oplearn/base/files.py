"""Writes that leave either the old file or the whole new one."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oplearn.base.errors import OplearnError, warn

PathLike = str | os.PathLike[str]

_DRAFTS = f".{'[0-9a-f]' * 32}.partial*"
_DRAFT_LOCK = ".writing"
_SECONDS_TO_LOCK = 600  # far more than a writer takes from making its folder to locking it


@contextmanager
def atomic_write(path: PathLike, *, folder: bool = False) -> Iterator[Path]:
    """Yield a path of the same name in a hidden folder, and move the file to `path` once written.

    Further files that are written beside it, as those of a series are, move with it.

    Args:
        folder: Whether `path` is a folder that is to be replaced whole, such as a Zarr store.
    """
    path = Path(path)
    with _draft(path, folder) as draft:
        yield draft
        files = [f for f in draft.parent.rglob("*") if f.is_file() and f.name != _DRAFT_LOCK]
        for file in files:
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if draft.is_dir():
            _swap(draft, path)
            return
        for file in sorted(files, key=lambda file: -len(file.parts)):  # an index after its frames
            target = path.parent / file.relative_to(draft.parent)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)


def _swap(draft: Path, path: Path) -> None:
    """Put a folder in the place of `path`. What was there is deleted with the hidden folder."""
    old = draft.with_name(".replaced")
    try:
        with suppress(FileNotFoundError):
            path.rename(old)
        draft.rename(path)
    finally:
        if os.path.lexists(old) and not os.path.lexists(path):
            old.rename(path)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(valid_text(text), encoding="utf-8")


def valid_text(text: str) -> str:
    """Return `text` with escapes in place of the bytes of a file name that are not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def to_json(value: Any, indent: int | None = None) -> str:
    """Return a value as strict JSON, in which NaN and infinity are null."""
    plain = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(plain, indent=indent)


def to_toml(settings: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{text(k)} = {text(v)}' for k, v in value.items())}}}"
        return json.dumps(value, ensure_ascii=False)

    return "\n".join(f"{key} = {text(value)}" for key, value in settings.items())


def check_writable(path: PathLike, *, folder: bool = False) -> None:
    """Refuse now, before any long work, a file that could not be written afterwards."""
    with _draft(Path(path), folder) as draft:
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
    except (NotImplementedError, OSError):
        warn(f"{path.parent} is on a file system without locks. Run one command at a time in it.")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _draft(path: Path, may_be_folder: bool) -> Iterator[Path]:
    """Yield a path in a new hidden folder, which is locked while it is in use."""
    folder = path.parent / f".{uuid.uuid4().hex}.partial"
    lock = FileLock(folder / _DRAFT_LOCK)
    try:
        if path.is_dir() and not may_be_folder:
            raise OplearnError(f"Cannot write {path}: it is a folder.")
        folder.mkdir(parents=True)
        with suppress(NotImplementedError, OSError):  # a file system without locks
            lock.acquire()
            _remove_abandoned_drafts(path.parent)
        yield folder / path.name
    except (FileExistsError, NotADirectoryError) as error:
        raise OplearnError(f"Cannot write {path}: one of its folders is a file.") from error
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OplearnError(f"Cannot write {path}: {cause}.") from error
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete the unfinished writes of processes that were killed, whose locks are free."""
    for draft in folder.glob(_DRAFTS):
        with suppress(OSError):  # which a lock that is held raises too
            if draft.is_file():  # as the first release left them
                draft.unlink()
                continue
            begun = any(file.name != _DRAFT_LOCK for file in draft.iterdir())
            if begun or time.time() - draft.stat().st_mtime > _SECONDS_TO_LOCK:
                with FileLock(draft / _DRAFT_LOCK, timeout=0):
                    pass
                shutil.rmtree(draft)
