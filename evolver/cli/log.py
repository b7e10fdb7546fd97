"""List a study's candidates: a line for each, with its decision and hypothesis."""

import argparse
from pathlib import Path

from evolver.cli.summary import summarise
from evolver.cli.terminal import dollars, say, say_json, say_table, signed
from evolver.loop.result import read_result
from evolver.study.dataset.reading import open_any
from evolver.study.ledger.progress import progress
from evolver.study.ledger.rows import Lineage, Revision
from evolver.study.text import one_line

_FIELDS = {"lineage", "number", "id", "parent", "author", "hypothesis", "gain", "bar", "decision", "why"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", type=Path)
    parser.add_argument("--json", action="store_true", help="print the revisions as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    with open_any(arguments.study) as study:
        order = {lineage.name: place for place, lineage in enumerate(study.rows(Lineage))}
        revisions = sorted(study.rows(Revision), key=lambda row: (order[row.lineage], row.number))
        if arguments.json:
            say_json({"revisions": [{"name": row.name, **row.model_dump(include=_FIELDS)} for row in revisions]})
            return 0
        say_table(("revision", "commit", "decision", "gain", "bar", "hypothesis"), map(_line, revisions))
        for notice in study.about.notices:
            say(notice, "yellow")
        now = progress(study)
        if now.state == "finished" and study.opening():
            summarise(read_result(study), say, arguments.study)
        elif study.about.matrix and not revisions:
            say("\nThis study holds only a transfer matrix, which `evolver dashboard` shows.")
        else:
            cause = f" ({one_line(study.about.cause, 300)})" if study.about.cause else ""
            say(f"\nNo verdict yet. State: {now.state}{cause}. {now.runs:,} runs, {dollars(now.usd)}.")
    return 0


def _line(row: Revision) -> tuple[str, ...]:
    text = one_line(row.headline, 200)
    if row.decision == "invalid":
        text = f"{text} ({one_line(row.why, 160)})".strip()
    state = row.decision or ("testing" if row.approved else "waiting")
    return row.name, row.id[:10], state, signed(row.gain), signed(row.bar), text + " [flagged]" * bool(row.findings)
