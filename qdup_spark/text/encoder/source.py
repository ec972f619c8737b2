"""Finds the files of a sentence-transformers model, in a folder or on the Hugging Face Hub."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.errors import Unavailable, UserError

PINNED_REVISIONS = {"sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
WEIGHTS = "model.safetensors"
_SENTENCE_MODEL = "sentence.model"

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True)
class ModelSource:
    """Where a model comes from. Its `repr` is a cache key that costs no network."""

    name: str
    revision: str | None = None
    stamps: tuple[tuple[str, int, int], ...] | None = None
    """Set for a local folder."""
    setting: str = field(default=_SENTENCE_MODEL, repr=False)
    """The one that named it."""

    @classmethod
    def parse(cls, model: str, setting: str = _SENTENCE_MODEL) -> "ModelSource":
        path = Path(model).expanduser()
        if path.is_dir():
            return cls(str(path.resolve()), stamps=file_stamps(*path.rglob("*")), setting=setting)
        if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*(@.+)?", model):
            raise UserError(f"{setting}: there is no folder {model}, and that is not the name of a model.")
        name, _, revision = model.partition("@")
        name = name if "/" in name else f"sentence-transformers/{name}"
        return cls(name, revision or PINNED_REVISIONS.get(name), setting=setting)

    def folder(self, *more_files: str) -> Path:
        """The model's settings, tokenizer and safetensors, and any other files that match `more_files`."""
        if self.stamps is not None:
            return Path(self.name)
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError
        from huggingface_hub.utils.tqdm import disable_progress_bars

        wanted = ["*.json", "*.txt", "*.model", "*.safetensors", *more_files]
        try:
            with disable_progress_bars():
                found = snapshot_download(
                    self.name, revision=self.revision, allow_patterns=wanted, ignore_patterns=["onnx/*", "openvino/*"]
                )
        except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            is_mistake = isinstance(error, HFValidationError | RepositoryNotFoundError | RevisionNotFoundError)
            without = ", or do without a model with `--config offline`" if self.setting == _SENTENCE_MODEL else ""
            raise (UserError if is_mistake else Unavailable)(
                f"Could not download the model {self.name}: {cause}\nCheck its name and the network, or give a folder "
                f"with `--set {self.setting}=FOLDER`{without}."
            ) from error
        return Path(found)


def file_stamps(*paths: Path) -> tuple[tuple[str, int, int], ...]:
    """Changes whenever one of the files is rewritten."""
    files = sorted(path.resolve() for path in paths if path.is_file())
    return tuple((str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in files)


def read_json(path: Path) -> Any:
    """The content of one of a model's optional settings files; empty where it has none."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Save or download the model again.") from None


def transformer_folder(model: Path) -> Path:
    """Where the first module keeps its weights and tokenizer."""
    modules = read_json(model / "modules.json")
    return model / str(modules[0]["path"]) if modules else model


def read_weights(folder: Path, *suffixes: str) -> dict[str, NDArray[np.float32]]:
    """The tensors whose names end in one of `suffixes`, or all of them."""
    import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(folder / WEIGHTS, "numpy") as file:
            names = [name for name in file.keys() if name.endswith(suffixes or "")]  # noqa: SIM118
            return {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
    except SafetensorError as error:
        raise UserError(f"{folder / WEIGHTS} is damaged ({error}). Save or download the model again.") from None
