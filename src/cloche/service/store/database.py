"""Connections: durable writes, reads that never wait for them, storage faults, migrations and backups."""

import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_os_error
from cloche.service.errors import CorruptDatabaseError, StorageError, TransactionError

DATABASE_FILE_NAME = "cloche.db"
LOCK_FILE_NAME = "cloche.lock"
MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
"""Script n takes the schema from version n - 1 to n. A released script is never edited."""

type Connection = sqlite3.Connection
SqliteError = sqlite3.Error
"""Raised inside a transaction's block. It leaves the block as a `StorageError`."""


class Database:
    """The only writer of a data directory. Any thread may use it; worker processes call `open_snapshot` instead."""

    def __init__(self, data_directory: Path) -> None:
        self.path = data_directory.resolve() / DATABASE_FILE_NAME
        self.fault: Message | None = None
        """Why storage is failing. The next successful write resets it, unless the file is corrupt."""
        self.on_fault: Callable[[], None] = lambda: None
        """Called when `fault` becomes set. It must not block."""
        self._is_corrupt = False
        self._write_lock = threading.Lock()
        try:
            with ExitStack() as resources:
                data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                resources.enter_context(_lock_directory(data_directory))
                self._writer = resources.enter_context(closing(_connect(self.path, "rwc")))
                _migrate_schema(self._writer, self.path)
                self.installation_id: str = self._writer.execute("SELECT id FROM installation").fetchone()[0]
                self._resources = resources.pop_all()
        except (OSError, sqlite3.Error) as error:
            reason = describe_os_error(error)
            raise InputError("service.cannot_open_database", path=str(self.path), reason=reason) from error

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Run one transaction. When the block ends without an exception, its changes are on disk."""
        with self._write_lock, self.record_faults(), _convert_errors("service.write_failed"):
            previous_change_count = self._writer.total_changes
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
            # A write to one page says nothing about another page that is corrupt.
            if self._writer.total_changes > previous_change_count and not self._is_corrupt:
                self.fault = None

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        with self.record_faults(), open_snapshot(self.path) as db:
            yield db

    @contextmanager
    def record_faults(self) -> Iterator[None]:
        """Set `fault` if the block raises a `StorageError`, as a job in a worker process may."""
        try:
            yield
        except StorageError as error:
            if not (self._is_corrupt or isinstance(error, TransactionError)):
                is_new_fault = self.fault is None
                self.fault, self._is_corrupt = error.message, isinstance(error, CorruptDatabaseError)
                if is_new_fault:
                    self.on_fault()
            raise

    def close(self) -> None:
        with self._write_lock:
            self._resources.close()


@contextmanager
def open_snapshot(path: Path) -> Iterator[Connection]:
    """Open a read-only connection that sees the database as it was at its first query.

    Close it soon: the write-ahead log cannot be truncated while it is open.
    """
    with _convert_errors("alerts.read_failed"), closing(_connect(path, "ro")) as db:
        db.execute("BEGIN")
        yield db


def back_up_database(data_directory: Path, output_path: Path) -> None:
    """Write a consistent, verified copy of the database, which may be in use, to the new file `output_path`."""
    source_path = data_directory.resolve() / DATABASE_FILE_NAME
    try:
        if not source_path.is_file():
            raise InputError("alerts.no_database", path=str(source_path))
        if output_path.exists():
            raise InputError("alerts.backup_exists", path=str(output_path))
        # The rename is atomic, so an interrupted backup leaves no partial file under the final name.
        with tempfile.TemporaryDirectory(dir=output_path.resolve().parent) as temporary_directory:
            temporary_path = Path(temporary_directory, DATABASE_FILE_NAME)
            temporary_path.touch(mode=0o600)
            with closing(_connect(source_path, "ro")) as source, closing(_connect(temporary_path, "rw")) as copy:
                source.backup(copy)
                if (result := copy.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(result)
                copy.execute("PRAGMA journal_mode = DELETE")  # It then opens on read-only media too.
            temporary_path.rename(output_path)
    except (OSError, sqlite3.Error) as error:
        reason = describe_os_error(error)
        raise InputError(
            "alerts.backup_failed", source=str(source_path), path=str(output_path), reason=reason
        ) from error


@contextmanager
def _convert_errors(message_code: str) -> Iterator[None]:
    """Raise every SQLite error as a `StorageError`. `message_code` words those of the disk and the file system."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError) as error:
        raise TransactionError(Message("alerts.transaction_rejected", reason=str(error))) from error
    except sqlite3.Error as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise CorruptDatabaseError(Message("alerts.database_corrupt", reason=str(error))) from error
        raise StorageError(Message(message_code, reason=str(error))) from error


def _connect(path: Path, mode: str) -> Connection:
    db = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Exclude a second service. SQLite's lock is portable, and is released however its process ends."""
    with closing(sqlite3.connect(directory / LOCK_FILE_NAME, timeout=0, check_same_thread=False)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InputError("service.directory_in_use", directory=str(directory)) from None
        yield


def _migrate_schema(db: Connection, path: Path) -> None:
    stored_version = db.execute("PRAGMA user_version").fetchone()[0]
    if stored_version > len(MIGRATIONS):
        raise InputError("service.newer_schema", path=str(path), version=stored_version)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864")
    for version, script in enumerate(MIGRATIONS[stored_version:], stored_version + 1):
        db.executescript(f"BEGIN; {script.read_text(encoding='utf-8')}; PRAGMA user_version = {version}; COMMIT")
    db.execute("PRAGMA foreign_keys = ON")
