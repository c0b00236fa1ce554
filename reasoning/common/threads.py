"""How torch's threads wait for each other. It must be settled before torch is imported."""

import os
import time
from contextlib import suppress
from pathlib import Path

# After each operation a thread spins, ready for the next, and only then sleeps. By default it spins for
# milliseconds. On a busy machine that takes the core from the very thread that it is waiting for.
WAITING = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "0"}  # for GNU's OpenMP, and for LLVM's
_WHEN_BUSY = WAITING | {"GOMP_SPINCOUNT": "0"}
_OURS = "TINY_ADDER_SPINS"  # what was set here, so that a stage that this process starts decides anew


def wait_briefly() -> None:
    """On a busy machine, do not spin at all. A user's own choice stands."""
    is_inherited = _OURS in os.environ and os.environ[_OURS] == os.environ.get("GOMP_SPINCOUNT")
    if "OMP_WAIT_POLICY" not in os.environ and (is_inherited or not WAITING.keys() & os.environ.keys()):
        settings = _WHEN_BUSY if _is_busy() else WAITING
        os.environ.update(settings | {_OURS: settings["GOMP_SPINCOUNT"]})


def _is_busy() -> bool:
    """Whether other work is asking for half of the cores or more, at each of five looks. Only Linux says."""
    with suppress(OSError, ValueError, IndexError):
        for _ in range(5):
            others = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
            if 2 * others < (os.cpu_count() or 1):
                return False
            time.sleep(0.005)
        return True
    return False
