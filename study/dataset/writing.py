"""Writing the public copy of a study out as files."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from evolver.study.dataset.documents import (
    Description,
    Figures,
    Heldout,
    Lineages,
    PublishedLineage,
    PublishedRevision,
)
from evolver.study.dataset.table import write_runs
from evolver.study.git import git
from evolver.study.history import REPOSITORY
from evolver.study.ledger import Reader
from evolver.study.ledger.rows import Direction, GraderRow, Lineage, Opening, Race, Revision, Target, TaskRow
from evolver.study.text import Json, to_json

TASKS = "tasks.jsonl"
CONTENTS = "contents.zip"
BUNDLE = "harness.bundle"


def write_dataset(study: Reader, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_runs(study, folder)
    targets = study.rows(Target)
    lineages = [_lineage(study, lineage) for lineage in study.rows(Lineage)]
    Lineages(rule=targets[0].rule, targets=targets, lineages=lineages).write(folder)
    _heldout(study).write(folder)
    Description(about=study.about, graders=study.rows(GraderRow), directions=study.rows(Direction)).write(folder)
    tasks = (task.model_dump(exclude_none=True) for task in study.rows(TaskRow))
    (folder / TASKS).write_bytes(_lines(tasks))
    _write_contents(study, folder / CONTENTS)
    git(f"--git-dir={study.folder / REPOSITORY}", "bundle", "create", folder.absolute() / BUNDLE, "HEAD", "--branches")


def _lineage(study: Reader, lineage: Lineage) -> PublishedLineage:
    revisions = {row.number: row for row in study.rows(Revision, lineage=lineage.name)}
    published = [
        PublishedRevision(**{**row.model_dump(), "parent": None if row.parent is None else revisions[row.parent].id})
        for _, row in sorted(revisions.items())
    ]
    return PublishedLineage(
        **lineage.model_dump(include={"name", "target", "stopped", "runs", "dev"}),
        head=revisions[lineage.head].id,
        revisions=published,
        races=study.rows(Race, lineage=lineage.name),
    )


def _heldout(study: Reader) -> Heldout:
    best = study.best().lineage
    verdicts = [verdict for grader in study.rows(GraderRow) for verdict in study.verdicts(grader.name).values()]
    return Heldout(
        best=best,
        verdict=study.verdicts()[best].verdict,
        lineages=[Figures(name=row.lineage, grader=row.grader, **row.figures) for row in verdicts],
        openings=study.rows(Opening),
        groups={task.id: task.group or task.id for task in study.rows(TaskRow, split="heldout")},
    )


def _write_contents(study: Reader, path: Path) -> None:
    """In an archive, so that no static host serves a page that an agent wrote as its own."""
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, data: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)

        add("runs.jsonl", _lines(_run_contents(study)))
        add("spend.jsonl", _lines(map(dict, study.all_rows("spend"))))
        for blob in study.all_rows("blobs", page=20):
            add(f"blobs/{blob['digest']}", zlib.decompress(blob["data"]))


def _run_contents(study: Reader) -> Iterator[Json]:
    for run in study.all_rows("runs"):
        grades = study.query("SELECT grader, breach, files, detail FROM grades WHERE run = ?", run["id"])
        contents = {name: run[name] for name in ("outcome", "output", "note")}
        contents["grades"] = [dict(grade) for grade in grades if any(grade[1:])]
        if any(contents.values()):
            yield {"run": run["id"], "ended": round(run["ended"], 1), **contents}


def _lines(values: Iterable[Json]) -> bytes:
    return "".join(to_json(value) + "\n" for value in values).encode()
