"""How busy a study keeps 256 slots of a Dask cluster on this machine, with runs that only wait.

python benchmarks/cluster.py [--wait SECONDS] [--runs N]
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from distributed import Client
from overhead import renumber, run_times, write_loop

import evolver

NODES, THREADS, LINEAGES = 4, 64, 48
SLOTS = NODES * THREADS


@contextlib.contextmanager
def dask(folder: Path, *words: str) -> Iterator[None]:
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *words, *local, "--scheduler-file", "found"]
    env = {**os.environ, "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as own:
        try:
            yield
        finally:
            own.kill()


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask(folder, "scheduler", "--port", "0"))
        for _ in range(NODES):
            stack.enter_context(dask(folder, "worker", "--nthreads", str(THREADS), "--no-nanny"))
        with Client(scheduler_file=str(folder / "found"), timeout=120) as client:
            client.wait_for_workers(NODES, timeout=120)
        yield json.loads((folder / "found").read_text())["address"]


def measure(folder: Path, mean_s: float, runs: int) -> None:
    def wait(harness: Path, task: evolver.Assignment, seed: int) -> str:
        time.sleep(mean_s * random.Random(seed).uniform(0.5, 1.5))
        return "yes" if seed % 2 else "no"

    with cluster(folder) as address:
        settings = {"jobs": SLOTS, "lineages": LINEAGES, "executor": {"kind": "dask", "address": address}}
        loop = write_loop(folder, 40, **settings, budget={"candidates": 1000, "runs": runs})
        times = run_times(evolver.optimize(loop, folder / "study", wait, meta_agent=renumber).study)
    span = max(end for end, _ in times) - min(end - seconds for end, seconds in times)
    share = sum(seconds for _, seconds in times) / (SLOTS * span)
    print(
        f"{SLOTS} slots on {NODES} nodes, {LINEAGES} lineages, {len(times):,} runs that wait {mean_s:g} s on average: "
        f"{share:.1%} busy from the first run to the last, {len(times) / span:.0f} runs a second"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", metavar="SECONDS", type=float, default=4)
    parser.add_argument("--runs", metavar="N", type=int, default=40_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), given.wait, given.runs)
