import asyncio
import itertools
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

import evolver
from support.studies import decisions, editor, history, optimize, query, skill_of, worker, write_loop


def git(result, *words):
    command = ["git", "--git-dir", f"{result.study}/harness.git", *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_a_real_gain_is_kept_and_a_loss_reverted(tmp_path):
    result = optimize(write_loop(tmp_path, skill=0.1, budget={"candidates": 2}), 0.8, 0.0)

    assert decisions(result) == ["kept", "reverted"]
    (lineage,) = result.lineages
    assert (result.best, result.stopped, lineage.candidates, lineage.kept) == ("main-1", "budget.candidates", 2, 1)
    assert result.verdict == "better"
    assert 0 < lineage.heldout.low <= lineage.heldout.gain <= lineage.heldout.high
    assert lineage.heldout.gain == pytest.approx(lineage.heldout.head - lineage.heldout.baseline)
    assert Path(result.study) == tmp_path / ".evolver/small"


def test_git_holds_every_candidate_on_its_branch(tmp_path):
    result = optimize(write_loop(tmp_path, skill=0.1, budget={"candidates": 3}), 0.8, 0.0, None)

    git(result, "fsck", "--strict")
    baseline, kept, reverted, invalid = history(result)
    assert git(result, "rev-parse", "main-1/head", "main-1/1", "main-1/2", "main-1/3", "baseline").split() == [
        revision.id for revision in (kept, kept, reverted, invalid, baseline)
    ]
    assert git(result, "log", "--format=%s", "main-1/2").splitlines()[:2] == [reverted.hypothesis, kept.hypothesis]
    assert git(result, "show", "main-1/head:skill") == "0.8"
    assert (tmp_path / "harness/skill").read_text() == "0.1"


def test_held_out_stays_shut_when_nothing_is_kept(tmp_path):
    result = optimize(write_loop(tmp_path, skill=0.5), 0.0)

    assert (result.verdict, result.heldout.gain, result.heldout_openings) == ("unchanged", 0, 0)
    assert query(Path(result.study), "SELECT count(*) FROM runs WHERE split = 'heldout'") == [(0,)]


def test_held_out_runs_only_after_the_last_edit(tmp_path):
    seen = []

    def watched(harness, task, seed):
        seen.append(task.id.partition("-")[0])
        return worker(harness, task, seed)

    def edit(iteration):
        seen.append("edit")
        return editor(0.6, 0.9)(iteration)

    optimize(write_loop(tmp_path, lineages=2, budget={"candidates": 2}), worker=watched, meta_agent=edit)

    assert set(seen[seen.index("heldout") :]) == {"heldout"}


def test_every_run_has_its_own_seed_and_a_fresh_place(tmp_path):
    calls = []

    def messy(harness, task, seed):
        calls.append(
            (seed, task.workspace, sorted(path.name for path in [*harness.iterdir(), *task.workspace.iterdir()]))
        )
        answer = worker(harness, task, seed)
        [lambda: None, (harness / "memo").touch, (task.workspace / "left").touch][seed % 3]()
        if seed % 5 == 0:
            (harness / "skill").write_text("1.0")
        return answer

    result = optimize(write_loop(tmp_path, skill=0.0), 0.0, worker=messy)

    seeds, workspaces, listings = zip(*calls, strict=True)
    assert len(set(seeds)) == len(set(workspaces)) == len(calls) == result.runs
    assert all(listing == ["skill"] for listing in listings)
    assert query(Path(result.study), "SELECT max(score) FROM grades") == [(0.0,)]


@pytest.mark.parametrize("jobs", [1, 7])
def test_jobs_and_the_order_of_tasks_change_no_decision(tmp_path, jobs):
    settings = {"skill": 0.3, "lineages": 3, "budget": {"candidates": 4, "runs": 900}}
    usual = optimize(write_loop(tmp_path / "usual", **settings), 0.5, 0.4, 0.7, 0.75)
    loop = write_loop(tmp_path / "other", jobs=jobs, **settings)
    tasks = loop.with_name("tasks.jsonl")
    tasks.write_text("".join(reversed(tasks.read_text().splitlines(keepends=True))))

    other = optimize(loop, 0.5, 0.4, 0.7, 0.75)

    assert (other.lineages, other.runs) == (usual.lineages, usual.runs)


def test_the_best_lineage_is_chosen_on_dev_whatever_held_out_says(tmp_path):
    skills = iter([0.75, 1.0])

    def edit(iteration):
        (iteration.harness / "skill").write_text(str(next(skills)))
        return "Either."

    def overfitted(harness, task, seed):
        split, number = task.id.split("-")
        skill = skill_of(harness)
        return "right" if int(number) < 12 * (0 if (split, skill) == ("heldout", 1) else skill) else "wrong"

    result = optimize(write_loop(tmp_path, lineages=2), worker=overfitted, meta_agent=edit)

    assert Counter(lineage.heldout.verdict for lineage in result.lineages) == {"better": 1, "unclear": 1}
    assert result.verdict == "unclear"


def test_invalid_edits_cost_no_runs_and_several_end_the_study(tmp_path):
    def never(iteration):
        if iteration.number == 2:
            raise RuntimeError("no idea")
        return "Nothing."

    result = optimize(write_loop(tmp_path, skill=0.5, budget={"candidates": 50}), meta_agent=never)

    assert (result.stopped, decisions(result)) == ("stop.invalid", ["invalid"] * 5)
    assert "no idea" in history(result)[2].why
    assert query(Path(result.study), "SELECT count(*) FROM runs WHERE purpose = 'race'") == [(0,)]


def test_a_crash_of_the_harness_scores_zero_and_is_not_retried(tmp_path):
    seeds = []

    def fragile(harness, task, seed):
        seeds.append(seed)
        return "right" if 1 / (skill_of(harness) - 1) and task.id.endswith("1") else "wrong"

    result = optimize(write_loop(tmp_path), 1, worker=fragile)

    assert decisions(result) == ["reverted"]
    assert len(seeds) == len(set(seeds))
    crashed = "SELECT DISTINCT score FROM runs JOIN grades ON run = id WHERE status = 'crashed'"
    assert query(Path(result.study), crashed) == [(0.0,)]


def test_siblings_are_raced_and_one_at_most_is_kept(tmp_path):
    told = {}

    def edit(iteration):
        told[iteration.number] = list(iteration.history)
        return editor(0.0, 0.9, 0.9, 0.0)(iteration)

    loop = write_loop(tmp_path, proposals=3, budget={"candidates": 4}, tasks={"dev": 30})
    result = optimize(loop, meta_agent=edit)

    revisions = history(result)
    assert [revision.parent for revision in revisions[1:4]] == [0, 0, 0]
    assert sorted(decisions(result)[:3]) == ["kept", "reverted", "reverted"]
    assert [len(told[number]) for number in (1, 2, 3, 4)] == [1, 1, 1, 4]
    assert [attempt.cleared for attempt in told[4]] == [row.cleared and row.decision != "kept" for row in revisions[:4]]


def test_copied_answers_are_flagged_or_invalid(tmp_path):
    def copy(iteration):
        (iteration.harness / "skill").write_text("1")
        (iteration.harness / "tips.md").write_text(iteration.briefing.runs[0].prompt)
        return "Remember it."

    outcomes = {}
    for audit in ("flag", "invalid"):
        loop = write_loop(tmp_path / audit, audit=audit)
        tasks = loop.with_name("tasks.jsonl")
        wording = "Count the violet lanterns that hang along the northern pier of Quillhaven harbour at dusk"
        tasks.write_text(tasks.read_text().replace("Do search task 0", wording))
        candidate = history(optimize(loop, meta_agent=copy))[1]
        outcomes[audit] = (candidate.decision, bool(candidate.findings))

    assert outcomes == {"flag": ("kept", True), "invalid": ("invalid", True)}


def test_async_functions_work_inside_a_running_event_loop(tmp_path):
    async def work(harness, task, seed):
        await asyncio.sleep(0)
        return worker(harness, task, seed)

    async def grade(task, outcome):
        return float(outcome.answer == task.expected)

    async def notebook_cell():
        return optimize(write_loop(tmp_path), 1.0, worker=work, grader=grade)

    assert asyncio.run(notebook_cell()).verdict == "better"


def test_an_async_worker_that_exits_has_crashed(tmp_path):
    async def work(harness, task, seed):
        raise SystemExit(3)

    evaluation = evolver.evaluate(write_loop(tmp_path), worker=work)

    assert {status for task in evaluation.tasks for status in task.statuses} == {"crashed"}


def test_a_trace_may_hold_any_python_value(tmp_path):
    event = evolver.TraceEvent(type="board", input={(0, 1): {b"x"}, "cost": float("inf")})

    def work(harness, task, seed):
        return evolver.Outcome(answer="right", trace=[event])

    assert evolver.evaluate(write_loop(tmp_path), worker=work).mean == 1


def test_every_job_works_again_when_instant_runs_turn_slow(tmp_path):
    together, started = threading.Barrier(4, timeout=120), itertools.count()

    def work(harness, task, seed):
        if 600 <= next(started) < 604:
            together.wait()
        return "right"

    assert evolver.evaluate(write_loop(tmp_path, jobs=4), worker=work, repeats=60).mean == 1


def test_a_suite_function_is_worker_and_grader(tmp_path):
    sizes = []

    def suite(harness, tasks):
        sizes.append(len(tasks))
        return {task.id: skill_of(harness) for task in tasks}

    result = evolver.optimize(write_loop(tmp_path, skill=0.25), suite=suite, meta_agent=editor(1.0))

    assert (result.verdict, result.heldout.gain) == ("better", 0.75)
    assert (sum(sizes), max(sizes)) == (result.runs, 12)
    unconfined = query(Path(result.study), "SELECT value FROM study WHERE key = 'unconfined'")
    assert unconfined == [('["grader","meta_agent","worker"]',)]


def test_a_suite_s_fault_is_never_scored(tmp_path):
    loop, down = write_loop(tmp_path, skill=0.25), [True]

    def suite(harness, tasks):
        if down and skill_of(harness) == 1:
            raise evolver.Fault("the server is down")
        return [skill_of(harness)] * len(tasks)

    with pytest.raises(evolver.EvolverError, match="the server is down"):
        evolver.optimize(loop, suite=suite, meta_agent=editor(1.0))
    down.clear()

    assert decisions(evolver.optimize(loop, suite=suite, meta_agent=editor(1.0))) == ["kept"]


def test_a_suite_s_passing_fault_is_retried(tmp_path):
    faults = [evolver.Fault("the server is busy")]

    def suite(harness, tasks):
        if faults and skill_of(harness) == 1:
            raise faults.pop()
        return [skill_of(harness)] * len(tasks)

    result = evolver.optimize(write_loop(tmp_path, skill=0.25), suite=suite, meta_agent=editor(1.0))

    assert (faults, decisions(result)) == ([], ["kept"])


def test_each_target_has_its_own_rule_lineages_and_verdict(tmp_path):
    agents = {"listens": {"kind": "command", "command": ["sh", "-c", "grep -q 1 {harness}/skill && echo right; true"]}}
    agents["deaf"] = {"kind": "command", "command": ["echo", "wrong"]}
    loop = write_loop(tmp_path, worker=None, agents=agents, targets=["listens", "deaf"])

    result = evolver.optimize(loop, meta_agent=editor(1.0))

    assert [(target.name, target.best, target.verdict) for target in result.targets] == [
        ("listens", "listens-1", "better"),
        ("deaf", "deaf-1", "unchanged"),
    ]
