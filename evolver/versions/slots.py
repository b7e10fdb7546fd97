"""Reading a store of versions. Production programs import this, so it needs the standard library alone."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolver.study.errors import BadInput, TooNew, suggest
from evolver.study.text import is_file_name, one_line, parse_json, read_text

FORMAT = 1
DEFAULT, BASELINE = "default", "baseline"
STORE = "evolver-versions"

# What a slot holds: `harness` is the digest of a revision's files, and the rest is the evidence for it.
Version = dict[str, Any]


@dataclass(frozen=True)
class Namespace:
    """The slots of one harness: those of one client, or those that all share."""

    store: Path
    name: str
    client: str | None = None

    def __post_init__(self) -> None:
        _require_plain(self.name, "name")
        if self.client is not None:
            _require_plain(self.client, "client")

    def __str__(self) -> str:
        return self.name if self.client is None else f"{self.name} (client {self.client})"

    @property
    def folder(self) -> Path:
        shared = self.store / self.name
        return shared if self.client is None else shared / "clients" / self.client

    def file(self, slot: str) -> Path:
        kind, _, name = slot.partition("/")
        if kind in ("target", "class") and name:
            _require_plain(name, kind)
        elif slot not in (DEFAULT, BASELINE):
            raise BadInput(f'"{one_line(slot)}" is no slot; write target/NAME, class/NAME, {DEFAULT} or {BASELINE}')
        return self.folder / f"{slot}.json"

    def slots(self) -> list[str]:
        """Those that have a file, in the order of resolution."""
        patterns = ("target/[!.]*.json", "class/[!.]*.json", f"{DEFAULT}.json", f"{BASELINE}.json")
        files = [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]
        return [path.relative_to(self.folder).as_posix().removesuffix(".json") for path in files]

    def history(self, slot: str) -> list[Version | None]:
        """What the slot holds now, then all that it held before. None stands for a time when it was empty."""
        path = self.file(slot)
        if not os.path.lexists(path):
            return []
        given = parse_json(read_text(path), str(path))
        if isinstance(given, dict) and isinstance(given.get("format"), int) and given["format"] > FORMAT:
            raise TooNew(path, given["format"], FORMAT)
        if isinstance(given, dict) and "loaded" in given and isinstance(given.get("before"), list):
            history = [given["loaded"], *given["before"]]
            if all(version is None or _is_version(version) for version in history):
                return history
        raise BadInput(f"{path}: this is not a slot as Evolver writes it; restore it from version control")

    def loaded(self, slot: str) -> Version | None:
        return next(iter(self.history(slot)), None)

    def harness(self, version: Version) -> Path:
        return self.store / self.name / "harnesses" / str(version["harness"][:16])


@dataclass(frozen=True)
class Resolution:
    namespace: Namespace
    slot: str
    version: Version

    @property
    def folder(self) -> Path:
        return self.namespace.harness(self.version)


def resolve(
    name: str,
    target: str | None = None,
    *,
    model_class: str | None = None,
    client: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Path:
    """The folder of the harness to use: the target's, else its model class's, else the default, else the baseline.

    A client with no slots of its own gets the shared ones. `store` defaults to $EVOLVER_VERSIONS or ./evolver-versions.
    """
    return find(Namespace(locate(store), name, client), target, model_class).folder


def find(namespace: Namespace, target: str | None, model_class: str | None) -> Resolution:
    model_class = model_class or (target or "").partition("+")[2]
    slots = [f"{kind}/{name}" for kind, name in (("target", target), ("class", model_class)) if name]
    for place in dict.fromkeys([namespace, Namespace(namespace.store, namespace.name)]):
        for slot in (*slots, DEFAULT, BASELINE):
            if version := place.loaded(slot):
                if not place.harness(version).is_dir():
                    raise BadInput(f"{place.harness(version)}: is missing; deploy the whole store, or load it again")
                return Resolution(place, slot, version)
    raise nothing_loaded(namespace)


def nothing_loaded(namespace: Namespace) -> BadInput:
    known = namespaces(namespace.store)
    if clients := [other.client for other in known if other.name == namespace.name and other.client]:
        advice = f"name a client: {suggest(namespace.client or '', clients)}"
    elif names := {other.name for other in known} - {namespace.name}:
        advice = suggest(namespace.name, names)
    else:
        advice = "run `evolver versions load STUDY`, or name the store with --store or $EVOLVER_VERSIONS"
    return BadInput(f"{namespace.store}: nothing is loaded for {namespace}; {advice}")


def locate(store: str | os.PathLike[str] | None) -> Path:
    return Path(os.path.abspath(store or os.environ.get("EVOLVER_VERSIONS") or STORE))


def namespaces(store: Path) -> list[Namespace]:
    """Every one that has a slot."""
    found = []
    for folder in sorted(store.glob("[!.]*")):
        clients = [path.name for path in sorted(folder.glob("clients/[!.]*"))]
        found += [Namespace(store, folder.name, client) for client in (None, *clients)]
    return [namespace for namespace in found if namespace.slots()]


def _is_version(given: object) -> bool:
    texts = ("harness", "revision", "commit", "study", "target", "verdict", "time")
    if not isinstance(given, dict) or not all(isinstance(given.get(key), str) for key in texts):
        return False
    return bool(re.fullmatch(r"[0-9a-f]{64}", given["harness"]))


def _require_plain(name: str, what: str) -> None:
    """Names may come from a production program's own users, and become paths."""
    if not name or not is_file_name(name):
        raise BadInput(
            f'the {what} "{one_line(name, 60)}" becomes a file\'s name; '
            "keep it short, with no slash and no dot at the start"
        )
