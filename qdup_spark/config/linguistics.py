"""Settings for the optional families that rest on linguistic data."""

from qdup_spark.config.base import Section


class LinguisticSettings(Section):
    wordnet: str | None = None
    """A folder or zip of WordNet's database files. Unset: NLTK's copy, or else the system's."""
    parser: str = "en_core_web_sm"
    """The spaCy model for the `syntax` family and `text.mask_entities`: an installed package or a folder."""
