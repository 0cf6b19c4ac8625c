"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block ends well and is removed if not."""
    if path.exists() and not path.is_file():  # /dev/null or a pipe, which must not be replaced
        draft = path
    else:
        path = path.resolve()
        draft = path.with_name(f".{secrets.token_hex(4)}.{path.name[-100:]}")
    try:
        if draft != path:
            draft.touch(exist_ok=False)
            if path.exists():
                shutil.copymode(path, draft)
        yield draft
        if draft != path:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        # One without a number has its file's name already.
        raise error if error.errno is None else OSError(f"{path}: {os.strerror(error.errno)}") from None
    finally:
        if draft != path:
            draft.unlink(missing_ok=True)
