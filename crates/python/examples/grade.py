"""Grades a directory of Python submissions on a Ray cluster, each in a sandbox of its own.

    pip install provebox ray tqdm
    python grade.py submissions/ input.txt expected.txt > verdicts.csv

With RAY_ADDRESS set it uses that cluster, where every node needs provebox too.
"""

import argparse
import csv
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import ray
from tqdm import tqdm

import provebox

VERDICTS = {
    "timeout": "time limit",
    "limit": "output limit",
    "nonzero": "crash",
    "blocked": "crash",
}
IN_FLIGHT = 1000
"""A batch can be far larger than what Ray should hold at once."""


def grade(
    name: str, source: bytes, given: bytes, expected: bytes, seconds: float
) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "main.py").write_bytes(source)
        box = provebox.Sandbox(profile="hermetic", workspace=directory, read=directory)
        outcome = box.run(
            ["/usr/bin/python3", "main.py"], input=given, timeout=seconds, max_output="1M"
        )
    if outcome.success:
        return name, "accepted" if outcome.stdout.split() == expected.split() else "wrong answer"
    if outcome.status not in VERDICTS:
        # The fault is this node's, so it must not become the submission's verdict.
        raise provebox.CommandError(outcome)
    return name, VERDICTS[outcome.status]


def grade_all(
    files: Iterable[Path], given: bytes, expected: bytes, seconds: float
) -> Iterator[tuple[str, str]]:
    """Yields each verdict once. If a worker dies, so does its sandbox, and Ray runs it again."""
    remote = ray.remote(max_retries=5)(grade)
    shared = ray.put(given), ray.put(expected)
    tasks = (remote.remote(file.name, file.read_bytes(), *shared, seconds) for file in files)
    pending = list(islice(tasks, IN_FLIGHT))
    while pending:
        done, pending = ray.wait(pending)
        pending += islice(tasks, len(done))
        yield from ray.get(done)


def main() -> None:
    parser = argparse.ArgumentParser(description="Grades Python submissions on Ray.")
    for name in ("submissions", "input", "expected"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seconds", type=float, default=5, help="the time limit of each")
    args = parser.parse_args()
    files = sorted(args.submissions.glob("*.py"))
    if not files:
        parser.error(f"{args.submissions} holds no .py file")

    ray.init(include_dashboard=False, log_to_driver=False)
    verdicts = grade_all(files, args.input.read_bytes(), args.expected.read_bytes(), args.seconds)
    rows, counts = csv.writer(sys.stdout), Counter[str]()
    for name, verdict in tqdm(verdicts, total=len(files), unit="submission"):
        rows.writerow([name, verdict])
        counts[verdict] += 1
    for verdict, count in counts.most_common():
        print(f"{verdict:<14}{count:>8}", file=sys.stderr)


if __name__ == "__main__":
    main()
