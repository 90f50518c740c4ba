"""Times a program with and without one option, in turns, so that a drifting machine affects both.

Usage: alternate.py OPTION=VALUE PROGRAM...
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

PAIRS = 40


def seconds(setting: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as records:
        environment = os.environ | setting | {"TIDEMALLOC_RECORDS": records, "LD_DEBUG": ""}
        start = time.perf_counter()
        subprocess.run(sys.argv[2:], env=environment, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start


def ratio(with_it_first: bool) -> float:
    option, value = sys.argv[1].split("=")
    order = [with_it_first, not with_it_first]
    times = {on: seconds({f"TIDEMALLOC_{option}": value} if on else {}) for on in order}
    return times[True] / times[False]


ratios = [ratio(pair % 2 == 0) for pair in range(PAIRS)]
lower, median, upper = statistics.quantiles(ratios)
print(f"metric time-ratio {median:.3f}")
# The half-width of a median's 95% confidence interval, as in a notched box plot.
print(f"metric plus-or-minus {1.57 * (upper - lower) / PAIRS**0.5:.3f}")
