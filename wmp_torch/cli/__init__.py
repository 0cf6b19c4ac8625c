"""The `wmp` command. A subcommand is imported when it runs, so that `wmp --help` waits for no library."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from wmp_torch.cli.arguments import build_parser
from wmp_torch.cli.streams import discard, tell

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if argv is None:  # the process is ours: sweeping torch's and Numba's objects takes a third of a small job's time
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    # Unwind on a kill as on Ctrl-C, so that no draft file is left behind.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return import_module(f"{__name__}.{args.module}").run(args) or 0
    except BrokenPipeError:  # as in `wmp classify ... | head`
        discard(sys.stdout)
        return 128 + 13
    except KeyboardInterrupt:
        tell("wmp: interrupted")
        return 128 + signal.SIGINT
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        if os.environ.get("WMP_TRACEBACK"):
            raise
        tell(f"wmp: error: {' '.join(str(error).split()) or type(error).__name__}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
