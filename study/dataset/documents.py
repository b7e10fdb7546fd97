"""The JSON files of a published study."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import ConfigDict, ValidationError

from evolver.study.errors import BadInput, TooNew
from evolver.study.ledger.rows import About, Direction, GraderRow, Opening, Race, Revision, Target
from evolver.study.records import Record
from evolver.study.text import Json, parse_json, read_text, to_json

FORMAT = 1


class Document(Record):
    file: ClassVar[str]

    format: int = FORMAT

    def write(self, folder: Path) -> None:
        (folder / self.file).write_text(to_json(self.model_dump(mode="json"), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / cls.file
        given = parse_json(read_text(path), str(path))
        if isinstance(given, dict) and isinstance(given.get("format"), int) and given["format"] > FORMAT:
            raise TooNew(path, given["format"], FORMAT)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise damaged(path, error) from None


def damaged(path: Path | str, error: ValidationError) -> BadInput:
    problem = error.errors()[0]
    return BadInput(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}; get a fresh copy of the study")


class PublishedRevision(Revision):
    """As in the ledger, but `parent` is a commit id."""

    parent: str | None = None  # type: ignore[assignment]


class PublishedLineage(Record):
    """`head` is a commit id."""

    name: str
    target: str
    head: str
    stopped: str | None
    runs: int
    dev: Json | None
    revisions: list[PublishedRevision]
    races: list[Race]


class Lineages(Document):
    """`rule` is the first target's."""

    file = "lineages.json"

    rule: Json | None
    targets: list[Target]
    lineages: list[PublishedLineage]


class Figures(Record):
    """One lineage on held-out under one grader. Its further keys are the figures."""

    model_config = ConfigDict(extra="allow")

    name: str
    grader: str


class Heldout(Document):
    """`best` and `verdict` are the study's. `groups` names each held-out task's group. The last opening counts."""

    file = "heldout.json"

    best: str
    verdict: str
    lineages: list[Figures]
    openings: list[Opening]
    groups: dict[str, str]


class Description(Document):
    file = "study.json"

    about: About
    graders: list[GraderRow]
    directions: list[Direction]
