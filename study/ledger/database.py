"""Opening `study.db`, and the lock that makes one process its only writer."""

import fcntl
import os
import sqlite3
import time
from pathlib import Path

from evolver.study.errors import BadInput, EvolverError, TooNew

FORMAT = 1
DATABASE = "study.db"
LOCK = "lock"
_APPLICATION_ID = 0x45564C56
# Only a checkpoint waits for the disk, so they are rare.
_WRITING = "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 3000; PRAGMA journal_size_limit = 16777216;"


def connect(folder: Path, *, write: bool) -> sqlite3.Connection:
    path = folder.resolve() / DATABASE
    if not write and not path.is_file():
        raise BadInput(f"{folder}: no study here; give the folder that holds {DATABASE}, such as .evolver/NAME")
    # On a read-only disk SQLite cannot make its shared-memory file, and nobody can be writing.
    mode = "mode=rwc" if write else "mode=ro" if os.access(folder, os.W_OK) else "immutable=1"
    try:
        connection = sqlite3.connect(
            f"{path.as_uri()}?{mode}", uri=True, timeout=30, isolation_level=None, check_same_thread=False
        )
        connection.row_factory = sqlite3.Row
        _check_format(connection, path, write)
        if write:
            connection.executescript(_WRITING)
    except sqlite3.DatabaseError as error:
        raise explain(error, path) from None
    return connection


def _check_format(connection: sqlite3.Connection, path: Path, write: bool) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if write and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
        stamp = f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {_APPLICATION_ID};"
        connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {schema} {stamp} COMMIT;")
    elif connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise BadInput(f"{path}: this holds no study; start one with `evolver optimize`, in a folder of its own")
    elif version > FORMAT:
        raise TooNew(path, version, FORMAT)


def explain(error: sqlite3.DatabaseError, path: Path) -> EvolverError:
    if isinstance(error, sqlite3.OperationalError):
        return EvolverError(f"{path}: {error}. Free some disk space or check the folder, then run the command again")
    return BadInput(f"{path}: cannot be read as a study ({error}); restore it from a copy, or use another folder")


def take_lock(folder: Path) -> int:
    """The kernel frees the lock when its holder dies, so it is never stale."""
    descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o644)
    # A reader that asks whether the study lives holds the lock for a moment.
    for _ in range(25):
        if _try_lock(descriptor, fcntl.LOCK_EX):
            return descriptor
        time.sleep(0.02)
    os.close(descriptor)
    raise EvolverError(f"{folder}: another evolver is running this study; let it end, or use --out for a new one")


def is_locked(folder: Path) -> bool:
    try:
        descriptor = os.open(folder / LOCK, os.O_RDONLY)
    except OSError:
        return False
    try:
        return not _try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
