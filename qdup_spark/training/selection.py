"""Which of a table's columns a model trains on."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from qdup_spark.config import Config
from qdup_spark.config.neural import NEURAL, SIAMESE
from qdup_spark.errors import UserError, unknown
from qdup_spark.features import known_links, neighbourhood
from qdup_spark.features.definition import Definition
from qdup_spark.features.featurizer import needed_resources
from qdup_spark.resources import Resources
from qdup_spark.text.vectors import VECTORS
from qdup_spark.training.learners.neural import check_nets, is_given, nets_in

CONTEXT_FAMILIES = {family.name: tuple(family.columns) for family in (known_links.FAMILY, neighbourhood.FAMILY)}
GRAPH_FAMILIES = ("graph", *CONTEXT_FAMILIES)
_NEEDS = {
    "known_links": "the graph family, and a split that is not question-disjoint",
    "neighbourhood": "the graph family, a text family, and model.kind=stack with a learner that trains in folds",
}


@dataclass(frozen=True)
class Selection:
    families: dict[str, tuple[str, ...]]
    """The chosen columns of each family that has any."""
    definition: Definition
    """What the model needs of a table."""

    @property
    def text_columns(self) -> list[str]:
        return [name for family, names in self.families.items() if family not in GRAPH_FAMILIES for name in names]

    @property
    def graph_columns(self) -> list[str]:
        return [name for family in GRAPH_FAMILIES for name in self.families.get(family, ())]


def select(definition: Definition, config: Config) -> Selection:
    settings = config.model
    if "families" in config.model_fields_set and not settings.families:  # As by `train --config classic`.
        if missing := [name for name in config.families if name not in definition.families]:
            raise UserError(f"The table lacks the family '{missing[0]}'. Featurize with the same settings.")
        definition = definition.model_copy(update={"families": {n: definition.families[n] for n in config.families}})
    offered = {name: record.columns for name, record in definition.families.items()}
    # A question-disjoint split hides all labels around a held-out pair, which training would never have seen.
    if "graph" in offered and config.split.kind != "question_disjoint":
        offered["known_links"] = CONTEXT_FAMILIES["known_links"]
    if "graph" in offered and settings.kind == "stack" and not set(settings.stack) <= set(NEURAL):
        offered["neighbourhood"] = CONTEXT_FAMILIES["neighbourhood"]
    for name in settings.families:
        if name not in offered and name != "stack":
            needs = f" (it needs {_NEEDS[name]})" if name in _NEEDS else ""
            raise UserError(f"The table offers no family '{name}'{needs}. It offers: {', '.join(offered)}.")
    if "stack" in settings.drop:
        raise UserError("To train without the stack, use --set model.kind=xgboost.")
    names = [*offered, *(column for columns in offered.values() for column in columns)]
    for pattern in settings.drop:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise unknown("family or column to drop", pattern, names)

    def is_kept(name: str) -> bool:
        return not any(fnmatchcase(name, pattern) for pattern in settings.drop)

    wanted = [name for name in offered if name in (settings.families or offered) and is_kept(name)]
    if not is_kept("graph"):  # Whoever drops the graph means all that is derived from it.
        wanted = [name for name in wanted if name not in CONTEXT_FAMILIES]
    if settings.kind in NEURAL:
        wanted = _for_a_net_alone(wanted, config)
    families = {name: kept for name in wanted if (kept := tuple(filter(is_kept, offered[name])))}
    if families.keys() <= set(GRAPH_FAMILIES) and families.pop("neighbourhood", ()) and settings.families:
        raise UserError(f"The family neighbourhood needs {_NEEDS['neighbourhood']}.")
    if not families:
        raise UserError("No column is left to train on. Check --families and --drop.")
    reranker = config.rerank.kind
    if reranker in nets_in(config) and not is_given(reranker, config) and "sentence" not in families:
        raise UserError(f"rerank.kind={reranker} learns from nearest neighbours, which need the family sentence.")
    needed = set(families) | ({"graph"} if families.keys() & CONTEXT_FAMILIES else set())
    narrowed = definition.only(needed)
    if reader := reader_of_vectors(config):
        if VECTORS.name not in definition.digests:
            raise UserError(f"{reader} needs a table with the family word_vector or wmd.")
        narrowed = narrowed.model_copy(
            update={"digests": narrowed.digests | {VECTORS.name: definition.digests[VECTORS.name]}}
        )
    return Selection(families, narrowed)


def reader_of_vectors(config: Config) -> str | None:
    """What needs the word vectors, whichever families are trained on."""
    return (
        "model.extra=vectors" if config.model.extra == "vectors" else min(nets_in(config) & set(SIAMESE), default=None)
    )


def _for_a_net_alone(wanted: list[str], config: Config) -> list[str]:
    """Scoring computes every chosen family, so a net that reads none keeps only one, by which drift is measured."""
    if asked := [name for name in config.model.families if name in GRAPH_FAMILIES]:
        raise UserError(f"{config.model.kind} reads no family {asked[0]}. Put the net in model.stack to use both.")
    text = [name for name in wanted if name not in GRAPH_FAMILIES]
    if config.model.families or (config.model.kind in SIAMESE and config.siamese.features):
        return text
    return [name for name in text if name == text[0] or (name == "sentence" and config.rerank.kind in NEURAL)]


def check_selection(config: Config) -> None:
    """Finds a pipeline's mistakes before there is a table to choose from."""
    check_nets(nets_in(config), config)
    definition = Definition.of(config, Resources({}))
    definition = definition.model_copy(update={"digests": {need.name: "" for need in needed_resources(config)}})
    if not select(definition, config).graph_columns and config.score.part == "graph":
        raise UserError("--part graph needs a model that is trained with the graph family.")
