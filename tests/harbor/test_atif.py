import itertools
import json

import evolver
from evolver.cli import main
from evolver.study.atif import to_atif
from evolver.study.records import TraceEvent, Usage
from support.harbor import ask_harbor
from support.studies import optimize, strict_json, write_loop

TRACE = [
    TraceEvent(type="message", role="assistant", text="Looking."),
    TraceEvent(type="tool_call", name="bash", id="a", input={"command": "ls"}),
    TraceEvent(type="tool_call", name="bash", id="a", input={"command": "ls"}, observed=True),
    TraceEvent(type="subagent", name="scout", id="b", input="find it"),
    TraceEvent(type="message", role="assistant", text="Found.", parent="b"),
    TraceEvent(type="tool_result", id="a", text="no", failed=True),
    TraceEvent(type="usage", input={"tokens": 3}),
    TraceEvent(type="tool_call", name="emit", input={"value": float("nan")}),
    TraceEvent(type="tool_result", text="\ud800"),
    TraceEvent(type="skill", name="review"),
    TraceEvent(type="message", role="user", text="Go on."),
]
USAGES = [
    Usage(model="m", input_tokens=10, output_tokens=5, cache_read_tokens=100, cache_write_tokens=20, usd=0.25)
] * 2
REAL = """
from harbor.models.trajectories import Trajectory
def valid(trajectory):
    try:
        return bool(Trajectory.model_validate(trajectory))
    except ValueError:
        return False
answer = [valid(trajectory) for trajectory in given]
"""


def test_calls_and_results_share_a_step():
    trajectory = json.loads(json.dumps(to_atif("Do it.", TRACE, USAGES, "pi", "1", "Done."), allow_nan=False))
    first, second, *_, last = trajectory["steps"]
    assert (first["source"], first["message"], last["source"], last["message"]) == ("user", "Do it.", "agent", "Done.")
    calls = [(call["function_name"], call["arguments"], call["extra"]["observed"]) for call in second["tool_calls"]]
    assert calls == [("bash", {"command": "ls"}, True), ("scout", {"input": "find it"}, False)]
    assert second["observation"]["results"] == [{"content": "no", "extra": {"failed": True}, "source_call_id": "a"}]
    assert trajectory["final_metrics"] == {
        "total_prompt_tokens": 260,
        "total_completion_tokens": 10,
        "total_cached_tokens": 200,
        "total_cost_usd": 0.5,
        "total_steps": 7,
    }


def test_an_unknown_cost_is_not_zero():
    assert "total_cost_usd" not in to_atif("Do it.", [], [Usage(model="m")], "pi", "1")["final_metrics"]


def test_harbor_accepts_a_trace_in_any_order():
    traces = [[], TRACE, *itertools.product(TRACE, repeat=3)]
    written = [to_atif("Do it.", trace, USAGES, "pi", "1") for trace in traces]
    broken = {**written[1], "steps": written[1]["steps"][1:]}
    assert ask_harbor(REAL, [*written, broken]) == [True] * len(written) + [False]


def test_show_exports_a_stored_run(tmp_path, capsys):
    result = optimize(write_loop(tmp_path), worker=lambda *_: evolver.Outcome(answer="Done.", trace=TRACE))
    capsys.readouterr()

    assert main(["show", result.study, "1", "--atif"]) == 0

    trajectory = strict_json(capsys.readouterr().out)
    assert [step["message"][:3] for step in trajectory["steps"][:2]] == ["Do ", "Loo"]
    assert ask_harbor(REAL, [trajectory]) == [True]
