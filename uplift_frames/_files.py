"""Atomic writing of saved rules and reports."""

import os
import secrets
import shutil
from pathlib import Path

from uplift_frames._errors import UpliftError


def write_file(path: str | os.PathLike[str], content: bytes, example: str) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole.

    `example` is a file name for messages to suggest. A symbolic link is written through.
    """
    typed = os.fspath(path)
    given = Path(typed).expanduser()
    if given.is_dir() or os.path.basename(typed) in ("", "."):  # Path drops a final slash
        raise UpliftError(f"{typed!r} is a folder; add a name such as {example!r}.")
    if given.exists() and not given.is_file():
        raise UpliftError(f"{typed!r} is a pipe or a device; give a file, such as {example!r}.")
    # Replacing a file needs only the right to write to its folder, and root has every right.
    if given.exists() and not (given.stat().st_mode & 0o222 and os.access(given, os.W_OK)):
        raise UpliftError(f"{typed!r} is read-only; make it writable, or give another name.")
    target = given.resolve()
    if not target.parent.is_dir():
        raise UpliftError(f"There is no folder {str(target.parent)!r}; create it first.")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(content)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        draft.unlink(missing_ok=True)
