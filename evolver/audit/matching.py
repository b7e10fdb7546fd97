"""Where the words of a source turn up in a file of the harness."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from evolver.audit.findings import Kind
from evolver.audit.sources import MOST_SHARING, Source
from evolver.audit.words import PHRASE_WORDS, Phrase, Text, phrases, spaced, substance

# For part of a source to count as copied: how many words in all, and how many that carry meaning.
_ENOUGH: dict[Kind, tuple[int, int]] = {"prompt": (8, 5), "expected": (8, 5), "rubric": (6, 4)}
_ENOUGH_OF_A_WHOLE = 2
_GAP_WORDS = 3
_CUE_WORDS = 6
_MOST_PLACES = 50
_CODE = re.compile(r"(?=.*\d)(?=.*[a-z]).{8,}|\d{4,}[1-9]")


@dataclass(frozen=True)
class Match:
    """The words at `place` in the file repeat those at `origin` in the source."""

    source: Source
    origin: range
    place: range


def find_matches(file: Text, sources: Sequence[Source]) -> Iterator[Match]:
    yield from _passages(file, sources)
    yield from _short_answers(file, [source for source in sources if source.kind != "prompt"])


def _passages(file: Text, sources: Sequence[Source]) -> Iterator[Match]:
    # The file is indexed and the sources stream past it: an index of the sources would be far larger.
    places: defaultdict[Phrase, list[int]] = defaultdict(list)
    for position, phrase in enumerate(phrases(file.words)):
        if len(places[phrase]) < _MOST_PLACES:
            places[phrase].append(position)
    if not (in_file := set(places)):
        return
    shared = {source: found for source in sources if (found := in_file.intersection(phrases(source.text.words)))}
    groups: defaultdict[tuple[Kind, Phrase], set[str | None]] = defaultdict(set)
    for source, found in shared.items():
        for phrase in found:
            groups[source.kind, phrase].add(source.group)
    for source, found in shared.items():
        own = {p for p in found if source.kind == "rubric" or len(groups[source.kind, p]) <= MOST_SHARING}
        for run in _runs({position: phrase for phrase in found for position in places[phrase]}):
            place = range(min(run), max(run) + PHRASE_WORDS)
            if _is_enough(source, run, own) or _is_whole(source, file.words[place.start : place.stop], own):
                yield Match(source, _origin(source, set(run.values())), place)


def _runs(hits: Mapping[int, Phrase]) -> list[dict[int, Phrase]]:
    """Hits that follow each other, so that a changed word or two does not break a passage."""
    runs: list[dict[int, Phrase]] = []
    end = -_GAP_WORDS - 1
    for position in sorted(hits):
        if position - end > _GAP_WORDS:
            runs.append({})
        runs[-1][position] = hits[position]
        end = position + PHRASE_WORDS
    return runs


def _is_enough(source: Source, run: Mapping[int, Phrase], own: Collection[Phrase]) -> bool:
    covered = {start + step: word for start, phrase in run.items() if phrase in own for step, word in enumerate(phrase)}
    words, meaningful = _ENOUGH[source.kind]
    return len(covered) >= words and substance(covered.values()) >= meaningful


def _is_whole(source: Source, copied: Sequence[str], own: Collection[Phrase]) -> bool:
    """A prompt made from a template may have no phrase of its own; an answer without one is a mere label."""
    words = source.text.words
    if len(copied) < len(words) or not (own or source.kind == "prompt"):
        return False
    return substance(words) >= _ENOUGH_OF_A_WHOLE and spaced(words) in spaced(copied)


def _origin(source: Source, copied: Collection[Phrase]) -> range:
    hits = {position: phrase for position, phrase in enumerate(phrases(source.text.words)) if phrase in copied}
    longest = max(_runs(hits), key=len)
    return range(min(longest), max(longest) + PHRASE_WORDS)


def _short_answers(file: Text, sources: Sequence[Source]) -> Iterator[Match]:
    """An answer such as "42" is a copy only beside something that tells its task, as in a look-up table."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for position, word in enumerate(file.words):
        places[word].append(position)
    for source in sources:
        words = source.text.words
        if len(words) >= _ENOUGH[source.kind][0]:
            continue
        for start in places.get(words[0], [])[:_MOST_PLACES]:
            answer = range(start, start + len(words))
            if file.words[start : answer.stop] == words and (place := _with_evidence(file, answer, source)):
                yield Match(source, range(len(words)), place)


def _with_evidence(file: Text, answer: range, source: Source) -> range | None:
    """The answer together with what shows that it is no coincidence."""
    words = source.text.words
    if any(map(_CODE.fullmatch, words)):
        return answer
    if source.task is None:
        return None
    before = range(max(0, answer.start - _CUE_WORDS), answer.start)
    if _is_named(source.task.id, file.words[before.start : before.stop]):
        return range(before.start, answer.stop)
    near = [*before, *range(answer.stop, min(len(file.words), answer.stop + _CUE_WORDS))]
    cues = {file.words[at]: at for at in near if file.words[at] in source.cues and file.words[at] not in words}
    plain = substance(word for word in words if not word.isdigit()) < 1
    if len(cues) < (2 if plain or len(source.cues) > 2 else 1):
        return None
    return range(min(answer.start, *cues.values()), max(answer.stop, max(cues.values()) + 1))


def _is_named(task: str, words: Sequence[str]) -> bool:
    """An id that is a bare number or an ordinary word names nothing."""
    name = Text(task).words
    telling = len(name) > 1 or not (task.isdigit() or task.isalpha())
    return bool(name) and telling and spaced(name) in spaced(words)
