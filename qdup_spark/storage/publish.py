"""Publishes an output folder whole, and never over anything that this product did not write."""

import ctypes
import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.storage.editable import editable_files, file_digest, free_name
from qdup_spark.storage.locations import Location, file_sizes, link_or_copy, output_path, put_file, remove, resolve
from qdup_spark.storage.remote import Remote
from qdup_spark.storage.scratch import EARLIER, driver_scratch, is_held, scratch_beside, token_of
from qdup_spark.storage.versions import MARKER, VERSIONS, Marker

_AT_FDCWD, _EXCHANGE = -100, 2


def check_output(path: str | Location, kind: str, editable: str | None = None) -> None:
    """Refuses a path unless it is free, an empty folder, or an earlier output of this kind with nothing added."""
    target = output_path(path)
    if not target.exists():
        return
    if not target.is_dir():
        raise UserError(f"{path} is a file, but the {kind} output is a folder. Choose another output.")
    if isinstance(target, Path) and (target.is_mount() or Path.cwd().is_relative_to(target)):
        raise UserError(f"{path} is in use as a mount point or the working folder. Choose a new folder inside it.")
    marker, present = _survey(target)
    if marker is None:
        if present:
            raise UserError(f"{path} holds files that qdup did not write. Choose a new or empty folder.")
        return
    if marker.kind != kind:
        raise UserError(f"{path} holds an earlier {marker.kind} output, not {kind}. Choose another folder.")
    if isinstance(target, Remote) == (marker.version is None):
        raise UserError(f"{path} was copied from another kind of storage. Remove it, or choose another folder.")
    added = [name for name in present - {MARKER, *marker.files} if "/" in name or not fnmatchcase(name, editable or "")]
    if added:
        raise UserError(
            f"{path} is an earlier output, but replacing it would delete {', '.join(sorted(added)[:5])}, added since. "
            "Move that away, or choose another folder."
        )


def _survey(target: Location) -> tuple[Marker | None, set[str]]:
    """The marker and the files that a new output would displace, as of one moment."""
    while True:
        marker = Marker.read(target)
        present = set(file_sizes(marker.folder(target) if marker else target))
        if Marker.read(target) == marker:  # Or else another run has just published.
            break
    if marker is None and isinstance(target, Remote):  # Drafts of a first version.
        present = {name for name in present if not name.startswith(f"{VERSIONS}/")}
    return marker, present


def finished(path: str | Location, key: str) -> Location | None:
    """The files of an output, if it was published with this key and is still whole."""
    target = resolve(path)
    marker = Marker.read(target)
    if marker is None or marker.key != key:
        return None
    folder = marker.folder(target)
    sizes = file_sizes(folder)
    return folder if sum(sizes.get(name, -1) for name in marker.files) == marker.size else None


@contextmanager
def publishing(
    path: str | Location, kind: str, key: str | None = None, editable: str | None = None
) -> Iterator[Location]:
    """Gives an empty draft folder, which becomes `path` if the block succeeds.

    Files at its top that match the pattern `editable` are the user's once they have been changed.
    """
    check_output(path, kind, editable)
    target = output_path(path)
    with scratch_beside(target) as scratch:
        token = token_of(scratch)
        draft = target / VERSIONS / token if isinstance(target, Remote) else scratch / "draft"
        draft.mkdir(parents=True)
        yield draft
        check_output(path, kind, editable)  # The work may have taken hours.
        earlier, fresh = Marker.read(target), editable_files(draft, editable)
        files = {name: size for name, size in file_sizes(draft).items() if draft / name not in fresh}
        marker = Marker(kind=kind, key=key, files=sorted(files), size=sum(files.values()))
        marker.editable = [file_digest(file) for file in fresh]
        present = {file: file_digest(file) for file in editable_files(target, editable)}
        edited = {file.name for file, digest in present.items() if not earlier or digest not in earlier.editable}
        names = {file: free_name(file, edited) for file in fresh}
        if not is_held(target, token):
            raise Unavailable(f"This run stood still for so long that another one cleared its draft of {path} away.")
        if isinstance(target, Path):
            assert isinstance(draft, Path) and isinstance(scratch, Path)
            for file, name in names.items():
                (draft / file.name).rename(draft / name)
            for name in edited:
                link_or_copy(target / name, draft / name)
            (draft / MARKER).write_text(marker.model_dump_json())
            _swap(draft, target, scratch / EARLIER)
        else:
            unedited = {file: digest for file, digest in present.items() if file.name not in edited}
            marker.version, marker.previous = token, earlier.version if earlier else None
            marker.editable += unedited.values()  # They stay a moment longer, or for good if the run dies.
            _point(target, marker, names, scratch)
            for file in unedited:
                if file.name not in names.values():
                    remove(file)


def _point(target: Remote, marker: Marker, editable: dict[Location, str], scratch: Location) -> None:
    with driver_scratch(scratch) as local:
        (local / MARKER).write_text(marker.model_dump_json())
        put_file(local / MARKER, target / MARKER, scratch)
        for file, name in editable.items():  # Out of the version, so that their address never changes.
            assert isinstance(file, Remote)
            file.download(local / name)
            put_file(local / name, target / name, scratch)
            file.unlink()


def _swap(draft: Path, target: Path, aside: Path) -> None:
    try:
        draft.rename(target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if not _exchange(draft, target):  # As on NFS. If the run dies between the two, the next one moves it back.
            target.rename(aside)
            draft.rename(target)


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step, where the file system can. Python has no call for it."""
    first, second = os.fsencode(one), os.fsencode(other)
    if sys.platform == "darwin":
        return not ctypes.CDLL(None).renamex_np(first, second, _EXCHANGE)
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE)
