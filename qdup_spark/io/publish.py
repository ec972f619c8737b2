"""Publishes an output folder whole, and never over anything that this product did not write."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from qdup_spark.errors import UserError
from qdup_spark.io.files import local_path

MARKER = "_qdup_output.json"
_LITTER = {".DS_Store", "Thumbs.db", "__pycache__"}  # Left by merely looking at a folder.


def output_path(path: str | Path) -> Path:
    """The place to write to: where `path` is a link, its target. Refuses one that cannot be written."""
    target = local_path(path).resolve()
    parent = next((folder for folder in target.parents if folder.exists()), target)
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise UserError(f"Cannot write {path}: {parent} is not a folder that you may write in. Choose another output.")
    return target


def check_output(path: str | Path, kind: str) -> None:
    """Refuses a path unless it is free, an empty folder, or an earlier output of this kind with nothing added."""
    target = output_path(path)
    if not target.exists():
        return
    if not target.is_dir():
        raise UserError(f"{path} is a file, but the {kind} output is a folder. Choose another output.")
    if target.is_mount() or Path.cwd().is_relative_to(target):
        raise UserError(f"{path} is in use as a mount point or the working folder. Choose a new folder inside it.")
    present = _files(target)
    if not present:
        return
    try:
        marker = json.loads((target / MARKER).read_bytes())
        earlier_kind, written = marker["kind"], {MARKER, *marker["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{path} holds files that qdup did not write. Choose a new or empty folder.") from None
    if earlier_kind != kind:
        raise UserError(f"{path} holds an earlier {earlier_kind} output, not {kind}. Choose another folder.")
    if added := sorted(present - written):
        raise UserError(
            f"{path} is an earlier output, but replacing it would delete {', '.join(added[:5])}, added since. "
            "Move that away, or choose another folder."
        )


@contextmanager
def publishing(path: str | Path, kind: str) -> Iterator[Path]:
    """Gives an empty draft folder, which becomes `path` if the block succeeds."""
    check_output(path, kind)
    target = output_path(path)
    with scratch_beside(target) as scratch:
        draft, earlier = scratch / "draft", scratch / "earlier"
        draft.mkdir()
        yield draft
        (draft / MARKER).write_text(json.dumps({"kind": kind, "files": sorted(_files(draft))}))
        check_output(path, kind)  # The work may have taken hours.
        try:
            if target.exists():
                target.rename(earlier)
            draft.rename(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)


@contextmanager
def scratch_beside(path: str | Path) -> Iterator[Path]:
    """Gives a hidden temporary folder on the file system of an output, which executors share."""
    target = output_path(path)
    new_parents = [folder for folder in target.parents if not folder.exists()]
    # Not `tempfile`, whose folders only their owner may enter: executors may run as another user.
    hidden = target.parent / f".qdup-scratch-{uuid4().hex[:12]}"
    scratch = hidden / "work"  # Spark ignores a path whose last part is hidden.
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
        for folder in new_parents:
            with suppress(OSError):  # It holds the output now.
                folder.rmdir()


def _files(folder: Path) -> set[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.as_posix() for path in found if _LITTER.isdisjoint(path.parts)}
