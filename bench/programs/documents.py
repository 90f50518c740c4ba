"""Builds records, round-trips them through JSON, indexes their words and sorts the index."""

import json
import random
import zlib
from collections import defaultdict

generator = random.Random(1)
words = ["".join(generator.choices("abcdefghijklmnop", k=generator.randint(3, 12))) for _ in range(5000)]
checksum = 0
for _ in range(3):
    text = json.dumps(
        [
            {"id": number, "title": " ".join(generator.choices(words, k=8)), "tags": generator.choices(words, k=3)}
            for number in range(12000)
        ]
    )
    index: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for record in json.loads(text):
        for position, word in enumerate(record["title"].split() + record["tags"]):
            index[word].append((record["id"], position))
    ranked = sorted(index.items(), key=lambda item: (-len(item[1]), item[0]))
    checksum = zlib.crc32(repr(ranked[:200]).encode(), checksum)
print(checksum)
