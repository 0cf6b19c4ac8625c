"""One rank of the command's tests: runs each command line in FOLDER/commands.json, and saves how it ended.

Rank 1 fails as it comes to write its shard of an output called "killed", "silent" or "full_disk".
"""

import contextlib
import io
import json
import os
import signal
import sys
import time
from pathlib import Path

from wmp_torch.cli import main
from wmp_torch.cli.cluster import command

os.chdir(sys.argv[1])
rank, write_table = int(os.environ["RANK"]), command.write_table


def wait_for(folder, pattern, count):
    while len(list(folder.glob(pattern))) < count:
        time.sleep(0.05)


def unreliable(frame, path):
    if rank == 1 and ".killed." in path.parent.name:
        wait_for(path.parent, "part-*", int(os.environ["WORLD_SIZE"]) - 1)
        os.kill(os.getpid(), signal.SIGKILL)
    if rank == 1 and ".silent." in path.parent.name:
        wait_for(Path(), "ended-*.json", int(os.environ["WORLD_SIZE"]) - 1)
        os._exit(0)
    if rank == 1 and ".full_disk." in path.parent.name:
        raise OSError("No space left on device")
    return write_table(frame, path)


command.write_table = unreliable
ended = {}
for name, arguments in json.loads(Path("commands.json").read_text()).items():
    with contextlib.redirect_stderr(io.StringIO()) as log:
        status = main(["classify", "-o", name, *arguments])
    ended[name] = status, log.getvalue()
Path(f"ended-{rank}.json").write_text(json.dumps(ended))
