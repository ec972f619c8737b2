"""Temporary folders. Those of a killed run are removed by a later one, and those of a live run never."""

import atexit
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qdup_spark.errors import UserError
from qdup_spark.storage.locations import Location, modified, output_path, remove
from qdup_spark.storage.owners import Owner, new_token
from qdup_spark.storage.remote import Remote
from qdup_spark.storage.versions import MARKER, VERSIONS, Marker

EARLIER = "earlier"
"""In a scratch folder: the output that is being replaced."""
LAST_USED = "last-used"
"""In a folder of stages: a file whose time tells when a run last opened it."""
HEARTBEAT_SECONDS = 60.0
_SILENT_SECONDS = 3600
_STAGE_SECONDS = 7 * 24 * 3600
_SCRATCH, _STAGES, _TEMPORARY = ".qdup-scratch-", ".qdup-stages-", "qdup-temporary-"
_LEASE, _HEARTBEAT = "output", "heartbeat"


@contextmanager
def scratch_beside(path: str | Location) -> Iterator[Location]:
    """Gives a hidden temporary folder on the file system of an output, which executors share."""
    target = output_path(path)
    new_parents = [folder for folder in target.parents if isinstance(folder, Path) and not folder.exists()]
    _sweep(target.parent)
    # Not `tempfile`, whose folders only their owner may enter: executors may run as another user.
    hidden = target.parent / f"{_SCRATCH}{new_token()}"
    scratch = hidden / "work"  # Spark ignores a path whose last part is hidden.
    try:
        scratch.mkdir(parents=True)
        (hidden / _LEASE).write_text(target.name, encoding="utf-8")
        with _beating(hidden):
            yield scratch
    finally:
        with suppress(Exception):  # A store that has gone must not hide the run's outcome. A later run clears up.
            _release(hidden)
        for folder in new_parents:
            with suppress(OSError):  # It holds the output now.
                folder.rmdir()


def token_of(scratch: Location) -> str:
    return scratch.parent.name.removeprefix(_SCRATCH)


def is_held(output: Location, token: str) -> bool:
    """Whether the run with this token has neither ended nor been taken for dead."""
    return (output.parent / f"{_SCRATCH}{token}" / _LEASE).exists()


def is_alone(output: Location) -> bool:
    """Whether no other process has a scratch folder for this output."""
    others = (hidden for hidden, owner in _owned(output.parent, _SCRATCH) if not owner.is_this_process)
    return all(_leased_output(hidden) != output for hidden in others)


def stages_beside(output: Location) -> Location:
    return output.parent / f"{_STAGES}{output.name}"


def temporary_folder(parent: Path | None = None) -> Path:
    """A new folder on the driver's own disk, which lasts as long as this process."""
    parent = parent or Path(tempfile.gettempdir())
    for folder, owner in _owned(parent, _TEMPORARY):
        with suppress(FileNotFoundError):  # Another run was quicker.
            # Not its modification time, which a copy into it sets back.
            is_silent = time.time() - (parent / folder.name).stat().st_ctime > _SILENT_SECONDS
            if (not owner.is_running_here()) if owner.is_here else is_silent:
                remove(folder)
    folder = parent / f"{_TEMPORARY}{new_token()}"
    folder.mkdir(0o700, parents=True)
    atexit.register(remove, folder)
    threading.Thread(target=_keep_touching, args=(folder,), daemon=True).start()
    return folder


def _keep_touching(folder: Path) -> None:
    """A heartbeat that adds no file to the folder."""
    while folder.exists():
        with suppress(OSError):  # The next one may get through.
            os.utime(folder)
        time.sleep(HEARTBEAT_SECONDS)


@contextmanager
def driver_scratch(scratch: Location) -> Iterator[Path]:
    """A local folder for the draft of a file: `scratch` itself, unless that is remote."""
    if isinstance(scratch, Path):
        yield scratch
        return
    folder = temporary_folder()
    try:
        yield folder
    finally:
        remove(folder)


@contextmanager
def _beating(hidden: Location) -> Iterator[None]:
    """Shows other machines, which cannot see this process, that it lives."""
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # The next one may get through.
                (hidden / _HEARTBEAT).write_text("")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _owned(parent: Location, prefix: str) -> list[tuple[Location, Owner]]:
    return [(folder, owner) for folder in parent.glob(f"{prefix}*") if (owner := Owner.of(folder.name))]


def _sweep(parent: Location) -> None:
    for hidden, owner in _owned(parent, _SCRATCH):
        with suppress(OSError, UserError):  # Another user's, or another run was quicker.
            if not (owner.is_running_here() if owner.is_here else _has_beaten(hidden, owner)):
                _release(hidden)
    for stages in parent.glob(f"{_STAGES}*"):
        with suppress(OSError, UserError):
            is_old = time.time() - modified(stages / LAST_USED) > _STAGE_SECONDS
            if is_old and is_alone(parent / stages.name.removeprefix(_STAGES)):
                remove(stages)


def _has_beaten(hidden: Location, owner: Owner) -> bool:
    last = modified(hidden / _HEARTBEAT) if (hidden / _HEARTBEAT).exists() else owner.made
    return time.time() - last < _SILENT_SECONDS


def _leased_output(hidden: Location) -> Location | None:
    try:
        name = (hidden / _LEASE).read_text(encoding="utf-8")
    except (FileNotFoundError, PermissionError):
        return None
    return hidden.parent / name if name else None


def _release(hidden: Location) -> None:
    """Clears up after a run that has ended, in whichever way."""
    output, earlier = _leased_output(hidden), hidden / "work" / EARLIER
    if isinstance(output, Path) and isinstance(earlier, Path) and earlier.exists() and not output.exists():
        earlier.rename(output)
    (hidden / _LEASE).unlink(missing_ok=True)
    if isinstance(output, Remote):
        _prune_versions(output)
    remove(hidden)


def _prune_versions(output: Remote) -> None:
    versions = _owned(output / VERSIONS, "")
    ended = [folder for folder, _ in versions if not is_held(output, folder.name)]
    if not ended:
        return
    # Read only now: a run that had ended by then cannot have published since.
    marker = Marker.read(output)
    if marker is None and (output / MARKER).exists():  # Damaged, so any version may be the current one.
        return
    for folder in ended:
        if marker is None or folder.name not in (marker.version, marker.previous):
            remove(folder)
