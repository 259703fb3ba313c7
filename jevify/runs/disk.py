"""What a run needs from the file system: a lock, and large writes that are all or nothing."""

import sys
from pathlib import Path
from typing import BinaryIO

from jevify.core.errors import InputError
from jevify.core.files import os_reason

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def lock_folder(folder: Path) -> BinaryIO:
    """Hold a folder until the file returned is closed, or the process ends in any way."""
    # The file is never deleted: a second process could lock the old one, and a third a new one.
    file = (folder / ".lock").open("ab")
    try:
        _lock(file.fileno())
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError | PermissionError):
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another --out."
            ) from None
        raise InputError(
            f"{folder} cannot be locked: {os_reason(error)}. Choose an --out on a local disk."
        ) from None
    return file
