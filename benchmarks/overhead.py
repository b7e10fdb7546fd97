"""What Evolver itself costs: per run, with many jobs, at 100,000 runs, and to start.

python benchmarks/overhead.py [sandboxed] [busy] [throughput] [scale] [start]
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import evolver
from evolver.study.ledger import Reader


def write_loop(folder: Path, dev: int, **settings: object) -> dict[str, object]:
    (folder / "harness").mkdir(exist_ok=True)
    (folder / "harness/version").write_text("0")
    splits = ["search"] * 10 + ["dev"] * dev + ["heldout"] * 40
    rows = [{"id": n, "prompt": f"Task {n}", "expected": "yes", "split": split} for n, split in enumerate(splits)]
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"harness": folder / "harness", "tasks": folder / "tasks.jsonl", "grader": "exact", **settings}


def toss(harness: Path, task: evolver.Assignment, seed: int) -> str:
    return "yes" if seed % 2 else "no"


def renumber(iteration: evolver.Iteration) -> str:
    (iteration.harness / "version").write_text(str(iteration.number))
    return "A change that does nothing."


def run_times(study: str) -> list[tuple[float, float]]:
    """When each run ended, and how long its worker took."""
    with Reader(Path(study)) as reader:
        return [(run.ended, run.seconds) for run in reader.all_runs()]


def sandboxed(folder: Path) -> None:
    command = ["/bin/sh", "-c", "echo no"]
    for sandbox in ("bubblewrap", "landlock") if sys.platform == "linux" else ("auto",):
        settings = {"worker": {"kind": "command", "command": command}, "sandbox": sandbox, "jobs": 1}
        loop = write_loop(folder, 200, **settings, budget={"candidates": 2})
        ends = [end for end, _ in run_times(evolver.optimize(loop, folder / sandbox, meta_agent=renumber).study)]
        bare_ends = []
        for _ in ends:
            subprocess.run(command, capture_output=True, input=b"Task", check=True)
            bare_ends.append(time.perf_counter())
        for average in (statistics.median, statistics.mean):
            ours, bare = (1e3 * average(b - a for a, b in pairwise(times)) for times in (ends, bare_ends))
            print(f"{sandbox}, {average.__name__} run: {ours:.1f} ms; bare {bare:.1f}; adds {ours - bare:.1f}")


def busy(folder: Path) -> None:
    waits = []

    def wait(harness: Path, task: evolver.Assignment, seed: int) -> str:
        started = time.perf_counter()
        time.sleep(random.Random(seed).uniform(0.25, 0.75))
        waits.append((started, time.perf_counter()))
        return toss(harness, task, seed)

    loop = write_loop(folder, 40, jobs=64, lineages=16, budget={"candidates": 1000, "runs": 12_000})
    evolver.optimize(loop, folder / "study", wait, meta_agent=renumber)
    span = max(end for _, end in waits) - min(start for start, _ in waits)
    share = sum(end - start for start, end in waits) / (64 * span)
    print(f"64 jobs, 16 lineages, {len(waits):,} runs that wait 0.5 s on average: {share:.1%} busy, first run to last")


def throughput(folder: Path) -> None:
    loop = write_loop(folder, 200, budget={"candidates": 1000, "runs": 10_000})
    optimize, started = evolver.optimize, time.perf_counter()
    result = optimize(loop, folder / "study", toss, meta_agent=renumber)
    rate, edits = result.runs / (time.perf_counter() - started), result.lineages[0].candidates
    print(f"Through evolver.optimize, with {edits} edits: {rate:,.0f} runs a second")
    started = time.perf_counter()
    runs = evolver.evaluate(loop, repeats=50, worker=toss).runs
    print(f"Through evolver.evaluate: {runs / (time.perf_counter() - started):,.0f} runs a second")


class Interrupted(Exception):
    pass


def scale(folder: Path) -> None:
    def interrupt(event: evolver.Event) -> None:
        if event.type == "run" and event.data["run"] >= 100_000:
            raise Interrupted

    loop = write_loop(folder, 200, budget={"candidates": 10_000})
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        try:
            evolver.optimize(loop, folder / "study", toss, meta_agent=renumber, on_event=interrupt)
        except Interrupted:
            seconds.append(time.perf_counter() - started)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    ends = [end for end, _ in run_times(str(folder / "study"))]
    early, late = ends[9_999] - ends[0], ends[99_999] - ends[90_000]
    print(f"Time per run, the last 10,000 of 100,000 against the first: {late / early - 1:+.0%} ({late / 10:.2f} ms)")
    print(f"Peak memory: {megabytes:.0f} MB. Resuming, until the next run has landed: {seconds[1]:.2f} s")


def start(folder: Path) -> None:
    seconds = []
    for _ in range(11):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "evolver", "--help"], capture_output=True, check=True)
        seconds.append(time.perf_counter() - started)
    print(f"evolver --help: {statistics.median(seconds):.3f} s")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (sandboxed, busy, throughput, scale, start)}
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as temporary:
            measures[name](Path(temporary))
