"""The documents of runs and tasks. Lists hold figures only; what a run said loads when it is opened."""

from collections.abc import Sequence

from evolver.dashboard.documents import contents
from evolver.dashboard.documents.pages import standalone_page
from evolver.study.ledger import Reader
from evolver.study.ledger.rows import MAIN_GRADER, RunRow, TaskRow
from evolver.study.records import Grade
from evolver.study.text import Json
from evolver.study.trees import Tree

PAGE = 200
_LISTED = ("id", "lineage", "task", "split", "purpose", "status", "score", "usd")


def grader_names(study: Reader) -> list[str]:
    return [name for (name,) in study.query("SELECT name FROM graders ORDER BY name != ?, rowid", MAIN_GRADER)]


def first_lineage(study: Reader, lineage: str) -> str:
    """The lineage that lists the runs which this one shares with the others of its target."""
    siblings = "SELECT name FROM lineages WHERE target = (SELECT target FROM lineages WHERE name = ?)"
    return str(study.query(f"{siblings} ORDER BY rowid LIMIT 1", lineage)[0][0])


def table(**sides: Sequence[RunRow]) -> Json:
    rows = [
        [*(getattr(run, name) for name in _LISTED), round(run.seconds, 3), side]
        for side, runs in sides.items()
        for run in runs
    ]
    return {"columns": [*_LISTED, "seconds", "side"], "rows": sorted(rows, key=lambda row: row[0])}


def page(study: Reader, number: int) -> Json:
    return {"runs": table(any=study.runs_between(number * PAGE, (number + 1) * PAGE))}


def task(study: Reader, number: int) -> Json:
    row = TaskRow.of(study.query("SELECT * FROM tasks WHERE rowid = ?", number)[0])
    if row.split == "heldout" and not study.heldout_is_open:
        return {"prompt": "", "expected": ""}
    return {"prompt": contents.text(row.prompt), "expected": contents.text(row.row.get("expected"))}


def run(study: Reader, number: int) -> Json:
    row = study.runs(id=number)[0]
    tasks = study.query("SELECT rowid, workspace FROM tasks WHERE id = ?", row.task)
    task_number, workspace = tasks[0] if tasks else (None, None)
    revisions = study.query(
        "SELECT number, parent FROM revisions WHERE lineage = ? AND id = ?", row.lineage, row.revision
    )
    revision, parent = revisions[0] if revisions and row.purpose != "trial" else (None, None)
    facts = {
        **{name: getattr(row, name) for name in (*_LISTED, "seconds", "seed")},
        "revision": revision,
        "task_number": task_number,
        "sealed": row.split == "heldout" and not study.heldout_is_open,
    }
    if facts["sealed"]:
        return facts
    grades = {name: study.grade(number, name) for name in grader_names(study)}
    return {
        **facts,
        **_output(study, number, workspace),
        "note": row.note,
        "twin": None if parent is None else _twin(study, row, 0 if row.split == "heldout" else parent),
        "grades": [_grade(name, grade) for name, grade in grades.items() if grade],
        "usage": [usage.model_dump() for usage in study.usages(row.slot.subject)],
    }


def _output(study: Reader, number: int, workspace: str | None) -> Json:
    outcome, written = study.outcome(number, files=False), study.changes(number)
    before = study.tree(workspace) if written else Tree()
    after = Tree({path: file for path, file in {**before, **written}.items() if file})
    return {
        "answer": outcome and contents.text(outcome.answer),
        "trace": contents.conversation(outcome.trace if outcome else []),
        "files": contents.changes(before, after),
        "page": standalone_page(after, written, outcome.answer if outcome else ""),
    }


def _twin(study: Reader, row: RunRow, parent: int) -> int | None:
    """The run to set beside this one: the same task by the revision that this one was compared with."""
    found = study.query(
        """SELECT id FROM runs WHERE lineage IN (?1, ?2) AND task = ?3 AND status != 'error'
           AND revision = (SELECT id FROM revisions WHERE lineage = ?1 AND number = ?4)
           ORDER BY abs(id - ?5) LIMIT 1""",
        *(row.lineage, first_lineage(study, row.lineage), row.task, parent, row.id),
    )
    return found[0][0] if found else None


def _grade(grader: str, grade: Grade) -> Json:
    return {
        **grade.model_dump(exclude={"details"}),
        "grader": grader,
        "details": contents.text(grade.details or None),
        "files": contents.changes(Tree(), grade.files),
    }
