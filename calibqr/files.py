"""Writing a file so that an interruption leaves the old one intact."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from calibqr.errors import CalibqrError

PathLike = str | os.PathLike[str]


class _UnwritableError(CalibqrError, PermissionError):
    """A place that cannot be written to, for callers that catch either kind of error."""


def as_path(path: PathLike) -> Path:
    """Return the path with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise CalibqrError(f"path must be a file name, got {type(path).__name__}.")
    return Path(path).expanduser()


def destination(path: PathLike) -> Path:
    """Return the path of a file to write, having checked that its folder exists."""
    target = as_path(path)
    if target.is_dir():
        raise CalibqrError(f"'{target}' is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise CalibqrError(
            f"'{target}' is a pipe or a device, which writing would replace. Give the name of an "
            "ordinary file."
        )
    if not target.parent.is_dir():
        raise CalibqrError(f"The folder '{target.parent}' does not exist. Create it first.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of `path` once it is whole."""
    target = destination(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    being_handled = sys.exception()
    try:
        with temporary.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except Exception as error:
        # Closing a half-written zip fails too, which must not hide the interruption.
        cause = error.__context__
        while isinstance(cause, Exception):
            cause = cause.__context__
        if isinstance(cause, KeyboardInterrupt) and cause is not being_handled:
            raise cause from None
        if not isinstance(error, OSError):
            raise
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise _UnwritableError(
                f"'{as_path(path)}' cannot be written ({error.strerror}). Choose a folder that you "
                "may write to, and close the file in other programs."
            ) from None
        if error.filename == str(temporary):  # Report the caller's path, not the temporary one.
            raise OSError(error.errno, error.strerror, str(as_path(path))) from None
        raise
    finally:
        with suppress(OSError):  # A read-only disk refuses even to remove a file that is not there.
            temporary.unlink()
