"""The spaCy pipeline that parses questions and finds their named entities."""

import importlib.util
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.resources import Resource, cached_folder
from qdup_spark.text.encoder.source import file_stamps

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Span

MASKED_CHARACTERS = 10_000
_BATCH_CHARACTERS = 10_000
_AMOUNTS = {"CARDINAL", "ORDINAL", "DATE", "TIME", "MONEY", "PERCENT", "QUANTITY"}  # spaCy finds these too.
# Real words, so that a mask has a word vector. The other labels are words already.
_KINDS = {
    "GPE": "Place", "LOC": "Location", "ORG": "Organization", "NORP": "Group", "FAC": "Facility",
    "WORK_OF_ART": "Title", "PER": "Person",
}  # fmt: skip


def import_spacy() -> ModuleType:
    try:
        import spacy
    except ImportError:
        raise UserError(
            'spaCy is not installed. In the clone, run `pip install ".[syntax]"`. For parsing, also run '
            "`python -m spacy download en_core_web_sm`."
        ) from None
    return spacy


def spacy_models(folder: Path) -> list[Path]:
    """The models in a model's own folder, its Python package, or the folder that the package was installed in."""
    return [strings.parents[1] for depth in range(3) for strings in folder.glob("*/" * depth + "vocab/strings.json")]


def parse(parser: "Language", texts: Iterable[str], skip: Sequence[str] = ()) -> Iterator["Doc"]:
    """Parses in batches that are bounded in characters, leaving out the components in `skip`."""
    from spacy.training.batchers import minibatch_by_words

    for batch in minibatch_by_words(texts, _BATCH_CHARACTERS, get_length=lambda text: len(text) + 1):
        yield from parser.pipe(batch, batch_size=len(batch), disable=skip)


def named_entities(doc: "Doc") -> list["Span"]:
    return [entity for entity in doc.ents if entity.label_ not in _AMOUNTS]


def mask_entities(parser: "Language", texts: Sequence[str]) -> list[str]:
    """Each named entity in a text's first `MASKED_CHARACTERS` replaced by one word for its kind."""
    unneeded = ("tagger", "morphologizer", "parser", "attribute_ruler", "lemmatizer")
    masked = []
    for text, doc in zip(texts, parse(parser, (text[:MASKED_CHARACTERS] for text in texts), unneeded), strict=True):
        parts, done = [], 0
        for entity in named_entities(doc):
            kind = _KINDS.get(entity.label_) or entity.label_.replace("_", "").capitalize()
            parts += [text[done : entity.start_char], kind]
            done = entity.end_char
        masked.append("".join([*parts, text[done:]]))
    return masked


def _load(folder: Path) -> "Language":
    try:
        parser: Language = import_spacy().load(folder)
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"This spaCy cannot load the model: {error}\nCheck `linguistics.parser`.") from error
    if not {"parser", "ner"} <= set(parser.pipe_names):
        raise UserError("linguistics.parser: the model needs a `parser` and a `ner` component, as en_core_web_sm has.")
    return parser


def _fetch(config: Config) -> Path:
    import_spacy()
    name = config.linguistics.parser
    package = importlib.util.find_spec(name) if name.isidentifier() else None
    models = spacy_models(Path(package.origin).parent if package and package.origin else Path(name).expanduser())
    if len(models) != 1:
        raise UserError(
            f"linguistics.parser: '{name}' is neither an installed spaCy model nor the folder of one. Run `python -m "
            f"spacy download {name if name.isidentifier() else 'en_core_web_sm'}`, or give a model's folder."
        )

    def build(folder: Path) -> None:
        _load(models[0])  # A wrong model should fail here, not in a task.
        shutil.copytree(models[0], folder, dirs_exist_ok=True)

    return cached_folder("parser", file_stamps(*models[0].rglob("*")), build)


PARSER: "Resource[Language]" = Resource("parser", _load, _fetch)
