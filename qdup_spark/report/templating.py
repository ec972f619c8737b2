"""Fills the pages' templates. Users' text is escaped."""

from math import isnan

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("qdup_spark.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": _shown}
    return environment.get_template(template).render(**values)


def _shown(value: float, spec: str = ",") -> str:
    return "–" if isnan(value) else format(value or 0, spec)  # `or` turns -0.0 into 0.
