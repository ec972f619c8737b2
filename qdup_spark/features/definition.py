"""Everything that decides the values of the features. Tables and models both carry it."""

from collections.abc import Collection
from typing import Any

from qdup_spark.config import Config
from qdup_spark.config.loading import flatten, with_overrides
from qdup_spark.errors import UserError
from qdup_spark.features.featurizer import needed_resources
from qdup_spark.features.registry import load_family
from qdup_spark.manifest import Record
from qdup_spark.progress import log
from qdup_spark.resources import Resources

_DECIDING = {"text": True, "vectors": True, "sentence": {"model", "backend"}, "linguistics": True}


class FamilyRecord(Record):
    version: int
    columns: tuple[str, ...]


class Definition(Record):
    families: dict[str, FamilyRecord]
    settings: dict[str, Any]
    """By dotted name."""
    digests: dict[str, str]
    """Of each resource."""

    @classmethod
    def of(cls, config: Config, resources: Resources) -> "Definition":
        families = {name: load_family(name) for name in config.families}
        return cls(
            families={name: FamilyRecord(version=f.version, columns=tuple(f.columns)) for name, f in families.items()},
            settings=flatten(config.model_dump(mode="json", include=_DECIDING)),  # type: ignore[arg-type]
            digests=resources.digests,
        )

    @property
    def columns(self) -> list[str]:
        return [column for family in self.families.values() for column in family.columns]

    def config(self, base: Config | None = None) -> Config:
        """`base` with this definition's families and settings."""
        return with_overrides(base or Config(), self.settings).model_copy(update={"families": tuple(self.families)})

    def warn_of_overruled(self, config: Config, owner: str) -> None:
        given = flatten(config.model_dump(mode="json", exclude_unset=True))
        if ignored := [key for key, value in self.settings.items() if given.get(key, value) != value]:
            log.warning(
                "The %s's own settings are used for %s. Featurize anew to change them.", owner, ", ".join(ignored)
            )

    def only(self, names: Collection[str]) -> "Definition":
        """These families alone, with the resources that they need."""
        narrowed = self.model_copy(update={"families": {k: v for k, v in self.families.items() if k in names}})
        needed = {resource.name for resource in needed_resources(narrowed.config())}
        return narrowed.model_copy(update={"digests": {k: v for k, v in self.digests.items() if k in needed}})

    def without(self, family: str) -> "Definition":
        return self.model_copy(update={"families": {k: v for k, v in self.families.items() if k != family}})

    def covers(self, other: "Definition") -> bool:
        """Whether a table of this definition holds the features of `other`, with the same values."""
        return (
            other.families.items() <= self.families.items()
            and other.digests.items() <= self.digests.items()
            and other.config().text == self.config().text
        )

    def require_current(self, what: str) -> None:
        """Refuses to mix features that were stored with those that the installed code would compute."""
        for name, record in self.families.items():
            family = load_family(name)
            if (family.version, tuple(family.columns)) != (record.version, record.columns):
                raise UserError(
                    f"{what} was made with another definition of the family '{name}' (version {record.version}; "
                    f"installed is {family.version}). Install the release that made it, or featurize and train again."
                )
