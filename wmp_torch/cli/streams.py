"""Standard streams that may be closed or full."""

import os
import sys
from typing import TextIO


def tell(text: str) -> None:
    """A line on standard error. The job does not depend on anyone's reading it."""
    try:
        if sys.stderr is not None:
            print(text, file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """What is left in its buffer, which would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
