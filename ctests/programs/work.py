"""Builds and digests nested data on threads and in forked workers."""

import hashlib
import json
import multiprocessing
import random
import zlib
from concurrent.futures import ThreadPoolExecutor


def digest(seed: int) -> str:
    generator = random.Random(seed)
    table = {str(generator.random()): [seed] * generator.randrange(200) for _ in range(3000)}
    packed = zlib.compress(json.dumps(table, sort_keys=True).encode())
    return hashlib.sha256(repr(json.loads(zlib.decompress(packed))).encode()).hexdigest()


with ThreadPoolExecutor(4) as threads:
    print(*threads.map(digest, range(6)), sep="\n")
with multiprocessing.get_context("fork").Pool(3) as processes:
    print(*processes.map(digest, range(6, 12)), sep="\n")
