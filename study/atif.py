"""A run's trace in ATIF, the trajectory format of Harbor."""

import json
from collections.abc import Sequence

from evolver.study.accounts import total_usd
from evolver.study.records import TraceEvent, Usage
from evolver.study.text import Json, to_json

_SOURCES = {"user": "user", "system": "system", "developer": "system"}


def to_atif(
    prompt: str,
    trace: Sequence[TraceEvent],
    usages: Sequence[Usage],
    agent_name: str,
    agent_version: str,
    answer: str = "",
) -> Json:
    """The prompt is the first step and the answer the last, whether or not the trace holds them."""
    steps = _Steps()
    said = [(event.role, (event.text or "").strip()) for event in trace if event.type == "message"]
    if ("user", prompt.strip()) not in said:
        steps.begin("user", prompt)
    for event in trace:
        steps.add(event)
    if answer.strip() and ("assistant", answer.strip()) not in said:
        steps.begin("agent", answer)
    model = {"model_name": usages[0].model} if usages and usages[0].model else {}
    trajectory = {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": agent_name, "version": agent_version, **model},
        "steps": steps.all,
        "final_metrics": {**_totals(usages), "total_steps": len(steps.all)},
    }
    return dict(json.loads(to_json(trajectory)))


class _Steps:
    """ATIF keeps a message, the calls that follow it and their results together in one step."""

    def __init__(self) -> None:
        self.all: list[Json] = []
        self._calls: dict[str, tuple[Json, Json]] = {}
        self._unanswered: list[str] = []

    def begin(self, source: str, message: str, parent: str | None = None) -> Json:
        extra = {"extra": {"parent": parent}} if parent else {}
        self.all.append({"step_id": len(self.all) + 1, "source": source, "message": message, **extra})
        return self.all[-1]

    def add(self, event: TraceEvent) -> None:
        if event.type == "message":
            self.begin(_SOURCES.get(event.role or "", "agent"), event.text or "", event.parent)
        elif event.type in ("tool_call", "subagent"):
            self._add_call(event)
        elif event.type == "tool_result":
            self._add_result(event)
        elif event.type != "usage":
            self.begin("system", event.text or "")["extra"] = event.model_dump(exclude_defaults=True, exclude={"text"})

    def _add_call(self, event: TraceEvent) -> None:
        arguments = (
            event.input if isinstance(event.input, dict) else {} if event.input is None else {"input": event.input}
        )
        call: Json = {"function_name": event.name or event.type, "arguments": arguments}
        extra = {"observed": event.observed}
        if event.id in self._unanswered and (known := self._calls[event.id][1]).items() >= call.items():
            # The gateway and the agent both told of this call.
            known["extra"]["observed"] |= event.observed
            return
        step = self.all[-1] if self.all else {}
        if (
            step.get("source") != "agent"
            or "observation" in step
            or step.get("extra", {}).get("parent") != event.parent
        ):
            step = self.begin("agent", "", event.parent)
        name = event.id or f"call-{step['step_id']}-{len(step.get('tool_calls', [])) + 1}"
        call = {"tool_call_id": name, **call, "extra": extra}
        step.setdefault("tool_calls", []).append(call)
        self._calls[name] = (step, call)
        self._unanswered.append(name)

    def _add_result(self, event: TraceEvent) -> None:
        result: Json = {"content": event.text or "", **({"extra": {"failed": True}} if event.failed else {})}
        name = event.id or (self._unanswered[-1] if self._unanswered else None)
        if name in self._calls:
            step, result["source_call_id"] = self._calls[name][0], name
            self._unanswered = [other for other in self._unanswered if other != name]
        else:
            step = self.begin("system", "", event.parent)
        step.setdefault("observation", {"results": []})["results"].append(result)


def _totals(usages: Sequence[Usage]) -> Json:
    """ATIF's prompt tokens include the cached ones. An unknown cost is left out."""
    usd = total_usd(usage.usd for usage in usages)
    return {
        "total_prompt_tokens": sum(u.input_tokens + u.cache_read_tokens + u.cache_write_tokens for u in usages),
        "total_completion_tokens": sum(usage.output_tokens for usage in usages),
        "total_cached_tokens": sum(usage.cache_read_tokens for usage in usages),
        **({} if usd is None else {"total_cost_usd": usd}),
    }
