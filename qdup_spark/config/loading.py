"""Builds the settings from a preset or file and overrides."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from qdup_spark.config.root import Config
from qdup_spark.errors import UserError, unknown
from qdup_spark.storage import is_remote, local_copy

PRESETS = {path.stem: path for path in sorted((Path(__file__).parents[1] / "presets").glob("*.yaml"))}


def load_config(source: str | Path | None = None, overrides: Mapping[str, object] | None = None) -> Config:
    """The settings of a preset or a YAML file, with overrides such as `{"model.kind": "logistic"}` on top."""
    return with_overrides(Config(), {**(_read(source) if source else {}), **(overrides or {})})


def with_overrides(config: Config, overrides: Mapping[str, object]) -> Config:
    values = config.model_dump(exclude_unset=True)
    known = dict(setting_fields())
    for key, value in overrides.items():
        if key not in known:
            same_leaf = [name for name in known if name.endswith(f".{key}")]
            raise unknown("setting", key, same_leaf or known)
        *sections, name = key.split(".")
        target = values
        for section in sections:
            target = target.setdefault(section, {})
        target[name] = value
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        culprit = next((name for name in known if f"{place}.".startswith(f"{name}.")), None)
        reason = first["msg"].removeprefix("Value error, ")
        raise UserError(
            f"Setting {culprit}={first['input']}: {reason}." if culprit else f"Settings: {reason}."
        ) from None


def setting_fields(section: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting under its dotted name."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from setting_fields(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return flat


def _read(source: str | Path) -> dict[str, Any]:
    path = local_copy(source) if is_remote(source) else PRESETS.get(str(source), Path(source))
    if not path.is_file():
        raise UserError(f"'{source}' is neither a settings file nor a preset ({', '.join(PRESETS)}).")
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    values = flatten(content)
    preset = values.pop("preset", None)
    if preset is not None and str(preset) not in PRESETS:
        raise unknown("preset", str(preset), PRESETS)
    return {**(_read(preset) if preset else {}), **values}


def parse_assignment(text: str) -> tuple[str, object]:
    """Reads `key=value`. The value stays text for the setting's own type to parse, except `null` and `[a, b]`."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UserError(f"--set takes key=value, not '{text}'.")
    is_list = value.startswith("[") and value.endswith("]")
    return key, None if value == "null" else [
        v.strip(" '\"") for v in value[1:-1].split(",") if v
    ] if is_list else value
