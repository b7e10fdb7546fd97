import json

import pytest

import evolver
from support.studies import change_loop, optimize, write_loop

COMMAND = {"kind": "command", "command": ["true"]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budgett": {}}, 'unknown key "budgett"; did you mean "budget"?'),
        ({"budget": {"run": 5}}, 'budget: unknown key "run"; did you mean "runs"?'),
        ({"worker": {**COMMAND, "timeout": 5}}, 'worker: unknown key "timeout"; did you mean "timeout_s"?'),
        ({"worker": {"kind": "comand"}}, 'did you mean "command"?'),
        ({"worker": None}, '"worker" is required'),
        ({"jobs": 0}, "jobs: should be greater than or equal to 1"),
        ({"jobs": "4"}, "jobs: should be a valid integer"),
        ({"name": "../up"}, "name: becomes a folder's name"),
        ({"harness": "nowhere"}, 'harness: "nowhere" does not exist'),
        ({"keep": {"guards": {"tasks": ["heldout-1"]}}}, '"heldout-1" is no dev task'),
        ({"targets": ["codx"]}, 'did you mean "codex"?'),
        ({"targets": ["chat+fast"], "models": {"fats": "m"}}, 'did you mean "fats"?'),
        ({"targets": ["a/b"]}, "as AGENT or AGENT+CLASS"),
        ({"meta_agent": None}, "ANTHROPIC_API_KEY"),
        ({"worker": {**COMMAND, "read": ["."]}}, "would expose"),
        ({"worker": {**COMMAND, "read": ["tasks.jsonl"]}}, "would expose the tasks"),
        ({"worker": {**COMMAND, "read": ["link"]}}, "would expose the tasks"),
        ({"worker": {**COMMAND, "read": ["/"]}}, "would expose"),
        ({"worker": {**COMMAND, "files": "."}}, "would expose"),
        ({"meta_agent": {**COMMAND, "read": ["loop.json"]}}, "would expose loop.json"),
        ({"worker": {**COMMAND, "read": ["own"]}, "grader": {**COMMAND, "files": "own"}}, "the grader's files"),
        ({"grader": {**COMMAND, "read": ["."]}}, "would expose the study"),
        ({"harness": "."}, "would expose"),
        ({"worker": {**COMMAND, "env": ["OPENAI_API_KEY"]}}, "would put the key OPENAI_API_KEY in a sandbox"),
    ],
)
def test_bad_settings_name_the_file_the_place_and_the_fix(tmp_path, settings, message):
    loop = write_loop(tmp_path)
    (tmp_path / "link").symlink_to("tasks.jsonl")
    (tmp_path / "own").mkdir()
    change_loop(loop, **settings)

    with pytest.raises(evolver.BadInput) as refusal:
        evolver.optimize(loop)

    assert "loop.json" in str(refusal.value)
    assert message in str(refusal.value)
    assert not (tmp_path / ".evolver").exists()


def test_a_study_inside_the_harness_is_refused(tmp_path):
    with pytest.raises(evolver.BadInput, match="would expose the study"):
        optimize(write_loop(tmp_path), out=tmp_path / "harness/study")


def test_a_split_that_is_too_small_is_refused(tmp_path):
    with pytest.raises(evolver.BadInput, match="dev has 4 and needs at least 5"):
        optimize(write_loop(tmp_path, tasks={"dev": 4}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_loop_json_loads_as_windows_saves_it(tmp_path, encoding):
    loop = write_loop(tmp_path)
    loop.write_text(json.dumps(json.loads(loop.read_text()), indent=2), encoding=encoding, newline="\r\n")

    assert optimize(loop, 1.0).verdict == "better"


class Talker(evolver.Worker):
    kind: str = "talker"

    def run(self, run, site):
        return "right"


class Scorer(evolver.Grader):
    kind: str = "scorer"

    def grade(self, task, outcome, site):
        return 0.25


def test_another_package_s_kind_that_gives_a_plain_value_meets_no_traceback(tmp_path):
    write_loop(tmp_path)
    loop = {"harness": tmp_path / "harness", "tasks": tmp_path / "tasks.jsonl", "grader": Scorer()}

    assert evolver.evaluate(loop, worker=lambda *_: "").mean == 0.25
    with pytest.raises(evolver.EvolverError, match='the "talker" worker gave a str; it must give an Outcome'):
        evolver.evaluate({**loop, "worker": Talker()})
