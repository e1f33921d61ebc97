"""A script that runs until the process with a given PID exits, to keep an inherited lock open."""

import os
import sys
import time
from pathlib import Path

_POLL_INTERVAL_SECONDS = 0.05


def is_running(pid: int) -> bool:
    """Return whether the process `pid` exists and, on Linux, is not a zombie."""
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    try:
        # The state follows the program's name, which is in parentheses.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return True


if __name__ == "__main__":
    while is_running(int(sys.argv[1])):
        time.sleep(_POLL_INTERVAL_SECONDS)
