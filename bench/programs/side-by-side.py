"""Compares a program's CPU time with and without one option.

The two run at once on one core, so that a drifting machine slows both alike.

Usage: side-by-side.py OPTION=VALUE PROGRAM...
"""

import os
import statistics
import sys
import tempfile

PAIRS = 40


def start(setting: dict[str, str], records: str) -> int:
    environment = os.environ | setting | {"TIDEMALLOC_RECORDS": records, "LD_DEBUG": ""}
    silence = (os.POSIX_SPAWN_OPEN, sys.stdout.fileno(), os.devnull, os.O_WRONLY, 0)
    return os.posix_spawnp(sys.argv[2], sys.argv[2:], environment, file_actions=[silence])


def seconds(process: int) -> float:
    _, status, usage = os.wait4(process, 0)
    if status != 0:
        sys.exit(f"{sys.argv[2]} failed with wait status {status}")
    return usage.ru_utime + usage.ru_stime


def ratio(with_it_first: bool) -> float:
    option, value = sys.argv[1].split("=")
    order = [with_it_first, not with_it_first]
    with tempfile.TemporaryDirectory() as records:
        started = {on: start({f"TIDEMALLOC_{option}": value} if on else {}, records) for on in order}
        return seconds(started[True]) / seconds(started[False])


os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
ratios = [ratio(pair % 2 == 0) for pair in range(PAIRS)]
lower, median, upper = statistics.quantiles(ratios)
print(f"metric time-ratio {median:.3f}")
# The half-width of a median's 95% confidence interval, as in a notched box plot.
print(f"metric plus-or-minus {1.57 * (upper - lower) / PAIRS**0.5:.3f}")
