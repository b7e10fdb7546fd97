"""A study as JSON documents by path. The live server and the static site give the front end the same ones."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evolver.dashboard.documents import revisions, runs
from evolver.dashboard.documents.overview import Overview
from evolver.study.ledger import Reader
from evolver.study.text import Json

_LINEAGES = "SELECT row_number() OVER (ORDER BY rowid) - 1 AS place, name FROM lineages"
_REVISIONS = f"SELECT place, number FROM ({_LINEAGES}) JOIN revisions ON lineage = name"
_GRADERS = "SELECT row_number() OVER () - 1 AS grader FROM graders"


class _Kind(NamedTuple):
    """`listing` gives the numbers of every path. Lineages and graders go by their place in the `study` document."""

    build: Callable[..., Json]
    numbers: int
    listing: str


_KINDS = {
    "edit": _Kind(revisions.edit, 2, _REVISIONS),
    "trial": _Kind(revisions.trial, 2, _REVISIONS),
    "verdict": _Kind(revisions.verdict, 2, f"SELECT place, grader FROM ({_LINEAGES}), ({_GRADERS})"),
    "runs": _Kind(runs.page, 1, f"SELECT DISTINCT (id - 1) / {runs.PAGE} FROM runs"),
    "run": _Kind(runs.run, 1, "SELECT id FROM runs"),
    "task": _Kind(runs.task, 1, "SELECT rowid FROM tasks"),
}


class Documents:
    """For one thread at a time."""

    def __init__(self, study: Reader) -> None:
        self._study = study
        self._overview = Overview(study)

    def get(self, path: str) -> Json | None:
        """`study`, or a kind and its numbers, such as `run/12`. None if there is no such document."""
        if path == "study":
            return self._overview.build()
        name, *numbers = path.split("/")
        kind = _KINDS.get(name)
        if not kind or not re.fullmatch(name + "/[0-9]{1,12}" * kind.numbers, path):
            return None
        try:
            return kind.build(self._study, *map(int, numbers))
        except IndexError:
            return None

    def paths(self) -> Iterator[str]:
        yield "study"
        for name, kind in _KINDS.items():
            yield from ("/".join(map(str, (name, *row))) for row in self._study.query(kind.listing))
