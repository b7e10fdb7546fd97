"""A conversation with tools: every way that a reply can stop, and a context that stays bounded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anthropic.types import Message

from evolver.meta.base import FailedEdit
from evolver.meta.claude.api import Api, ContextFull, Garbled, Role
from evolver.meta.claude.tools import Call, Result
from evolver.study.records import TraceEvent
from evolver.study.text import Json, clip, one_line, to_json, well_formed

BYTES_PER_TOKEN = 3
MAX_RESULT_CHARS = 24_000
MAX_SETBACKS = 3

_SETBACKS = {
    "max_tokens": "Your last reply ran into the limit on its length, so it was dropped and none of its calls were "
    "made. Go on in smaller steps: think less at a time, and edit files rather than write them whole.",
    "garbled": "Your last reply held a malformed tool call, so it was dropped and none of its calls were made. "
    "Send it again.",
}
_NEARLY_FULL = "Your context is nearly full. Tool results will soon be dropped, so state now what you need from them."
_RESUMED = "Your context was full and has been cleared. Go on from here.\n\nLast said:\n{said}\n\nLast calls:\n{steps}"


@dataclass(frozen=True)
class Turn:
    """What the model said, and the tools that it called."""

    text: str
    calls: Sequence[Call]


class Conversation:
    """It only ever grows, or starts afresh: changing an earlier turn would void the cache and the thinking blocks.

    `opening()` gives the first message, as things then stand. `record` takes each event of the trace.
    """

    def __init__(
        self,
        api: Api,
        role: Role,
        opening: Callable[[], str],
        record: Callable[[TraceEvent], None],
        context_tokens: int,
    ) -> None:
        self._api, self._role, self._opening, self._record = api, role, opening, record
        self._limit = context_tokens
        self._said: list[str] = []
        self._steps: list[str] = []
        self._messages: list[Json] = []
        self._tokens, self._warned = 0, False
        self._start("")

    def tell(self, text: str) -> None:
        self._append("user", [_text(text)])
        self._said.append(f"You were told: {clip(text, 4000)}")
        self._record(TraceEvent(type="message", role="user", text=text))

    def answer(self, results: Sequence[Result]) -> None:
        """However many calls a reply made, their results take no more than about a third of the context."""
        room = min(MAX_RESULT_CHARS, max(self._limit // len(results), 100))
        blocks = []
        for call, whole, failed in results:
            text = clip(well_formed(whole), room).strip() or "(nothing)"
            blocks.append({"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed})
            self._steps.append(f"{call.name} {one_line(to_json(call.input), 300)}\n-> {clip(text, 1200)}")
            self._record(TraceEvent(type="tool_result", id=call.id, text=text, failed=failed))
        self._append("user", blocks)

    def next_turn(self) -> Turn:
        """The model's next usable reply. Raises FailedEdit if it refuses, or gives several in a row that are not."""
        self._make_room()
        for _ in range(MAX_SETBACKS + 1):
            stop, reply = self._ask()
            if reply and stop in ("tool_use", "end_turn", "stop_sequence", "pause_turn"):
                turn = self._accept(reply)
                if turn.calls or stop != "pause_turn":
                    return turn
            elif stop == "refusal":
                why = reply.stop_details.explanation if reply and reply.stop_details else None
                raise FailedEdit(f"the model refused to go on{f': {one_line(why, 300)}' if why else ''}")
            elif stop == "model_context_window_exceeded":
                self._limit = min(self._limit, self._tokens)
                self._start_afresh()
            else:
                self.tell(_SETBACKS.get(stop, _SETBACKS["garbled"]))
        raise FailedEdit(f'the model gave no usable reply in {MAX_SETBACKS + 1} tries; the last stopped on "{stop}"')

    def _ask(self) -> tuple[str, Message | None]:
        try:
            reply, charges = self._api.send(self._role, self._messages)
        except ContextFull:
            return "model_context_window_exceeded", None
        except Garbled:
            return "garbled", None
        for usage in charges:
            self._record(TraceEvent(type="usage", input=usage.model_dump()))
            self._tokens = max(self._tokens, usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens)
        return str(reply.stop_reason), reply

    def _accept(self, reply: Message) -> Turn:
        blocks = [
            _text(block.text) if block.type == "text" else block.to_dict(mode="json", exclude_none=True)
            for block in reply.content
            if block.type != "text" or block.text.strip()
        ]
        text = "\n\n".join(str(block["text"]) for block in blocks if block["type"] == "text")
        calls = [Call(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
        if text or calls:
            self._append("assistant", blocks)
        if text:
            self._said.append(f"You said: {clip(text, 4000)}")
            self._record(TraceEvent(type="message", role="assistant", text=text))
        for call in calls:
            self._record(TraceEvent(type="tool_call", name=call.name, id=call.id, input=call.input))
        return Turn(text, calls)

    def _make_room(self) -> None:
        if self._tokens > self._limit and len(self._messages) > 1:
            self._start_afresh()
        elif self._tokens > 0.8 * self._limit and not self._warned:
            self._warned = True
            self.tell(_NEARLY_FULL)

    def _start_afresh(self) -> None:
        said, steps = ("\n\n".join(log)[-self._limit // 4 :] for log in (self._said, self._steps))
        self._start(_RESUMED.format(said=said or "(nothing)", steps=steps or "(none)"))

    def _start(self, recap: str) -> None:
        self._messages = []
        self._tokens, self._warned = _tokens_in([self._role.system, self._role.tools]), False
        texts = [text for text in (clip(self._opening(), self._limit), recap) if text]
        self._append("user", list(map(_text, texts)))
        self._record(TraceEvent(type="message", role="user", text="\n\n".join(texts)))

    def _append(self, role: str, blocks: list[Json]) -> None:
        if not self._messages or self._messages[-1]["role"] != role:
            self._messages.append({"role": role, "content": []})
        self._messages[-1]["content"] += blocks
        self._tokens += _tokens_in(blocks)


def _text(text: str) -> Json:
    return {"type": "text", "text": well_formed(text)}


def _tokens_in(value: object) -> int:
    return len(to_json(value).encode()) // BYTES_PER_TOKEN
