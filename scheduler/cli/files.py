"""Writing the files that a command is asked for."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from scheduler.cli.options import FAILURE, fail


def write_whole(file: Path, pieces: Iterable[bytes], *, private: bool = False) -> None:
    """The file is either as it was or complete. Only its owner can read a private one."""
    with _failing_for(file):
        if _is_stream(file):
            with file.open("wb") as stream:
                stream.writelines(pieces)
            return
        target = Path(os.path.realpath(file))
        with _draft_of(target, 0o600 if private else 0o666) as draft:
            if not private and target.exists():
                draft.chmod(target.stat().st_mode & 0o777 | 0o200)
            with draft.open("wb") as stream:
                stream.writelines(pieces)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)


def check_writable(file: Path) -> None:
    """Fails as `write_whole` would, but before the work whose result is to be written."""
    with _failing_for(file):
        if file.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not _is_stream(file):
            with _draft_of(Path(os.path.realpath(file)), 0o600):
                pass


def check_report(file: Path) -> None:
    """A `--report` whose name was forgotten would take the next argument, and replace an input."""
    check_writable(file)
    if file.is_file() and file.stat().st_size and file.suffix.lower() not in (".html", ".htm"):
        fail(f"--report would replace {file}, which is not an .html file")


def _is_stream(file: Path) -> bool:
    """A pipe or a device must not be replaced."""
    return file.exists() and not file.is_file()


@contextlib.contextmanager
def _draft_of(file: Path, mode: int) -> Iterator[Path]:
    draft = file.with_name(f".berth-{secrets.token_hex(8)}")
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _failing_for(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}", FAILURE)
