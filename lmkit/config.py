"""Model settings: a YAML file or a name from `conf/`, checked against the family's schema."""

import difflib
import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import msgspec
import yaml

from lmkit.errors import InputError
from lmkit.files import PathLike, read_text

S = TypeVar("S", bound=msgspec.Struct)
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
AboveZero = Annotated[float, msgspec.Meta(gt=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, lt=1)]

MAX_VALUES, MAX_DEPTH = 100_000, 20  # of YAML, with its aliases written out

_PACKAGE = Path(__file__).parent
# Where conf/, egs/ and utils/ are: inside an installed package, or beside it in a checkout.
SHARE = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parent


def read_yaml(path: PathLike) -> dict[str, Any]:
    content = parse_yaml(read_text(path).decode(), path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'.")
    return content


def parse_yaml(text: str, where: object) -> Any:
    try:
        text = text.expandtabs(2)
        _check_nodes(yaml.compose(text, yaml.SafeLoader), where)
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{where}:{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{where}: not valid YAML. Save it as plain UTF-8 text.") from None
    except (ValueError, LookupError, AttributeError, RecursionError) as error:  # PyYAML leaks them
        raise InputError(f"{where}: not valid YAML ({error}). Put text in quotes.") from None


def _check_nodes(root: yaml.Node | None, where: object) -> None:
    """No key twice, of which YAML would keep the last; and no aliases that grow without end."""
    nodes = [(root, 0)]
    for node, depth in nodes:
        if not isinstance(node, yaml.CollectionNode):
            continue
        if len(nodes) > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(
                f"{where}:{node.start_mark.line + 1}: over {MAX_VALUES:,} values or {MAX_DEPTH} "
                "levels. Check the aliases."
            )
        children = node.value
        if isinstance(node, yaml.MappingNode):
            keys: dict[str, yaml.Node] = {}
            for key, _ in node.value:
                if key.id == "scalar" and keys.setdefault(key.value, key) is not key:
                    line = key.start_mark.line + 1
                    raise InputError(f"{where}:{line}: '{key.value}' is set twice. Remove one.")
            children = chain.from_iterable(node.value)
        nodes += ((child, depth + 1) for child in children)


def read_settings(conf: PathLike, size: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Settings from `conf` over those of its `base`, then `quick` ones if asked, then overrides."""
    path = _locate(conf)
    settings = _sized(_inherit(path, ()), size, conf)
    for key, value in overrides.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = _merge(settings, value)
    for key, part in settings.items():  # a model inside this one may have a base of its own
        if isinstance(part, dict) and "base" in part:
            base = _inherit(_locate(str(part.pop("base")), path.parent, f"{path}, {key}: "), ())
            base.pop("family", None)
            settings[key] = _merge(_sized(base, size, conf), part)
    return settings


def _sized(settings: dict[str, Any], size: str, conf: PathLike) -> dict[str, Any]:
    quick = settings.pop("quick", None) or {}
    if not isinstance(quick, dict):
        raise InputError(f"{conf}: expected settings under 'quick', found '{quick}'.")
    return _merge(settings, quick) if size == "quick" else settings


def validate(settings: Mapping[str, Any], schema: type[S], where: object) -> S:
    _check_keys(settings, schema, where)
    try:
        return msgspec.convert(settings, schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {str(error).replace('`$.', '`')}.") from None


def unknown(kind: str, name: object, known: list[str]) -> str:
    """A sentence on a name that is not known, suggesting the nearest that is."""
    near = difflib.get_close_matches(str(name).lower(), known, 1)
    advice = f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(known)}."
    return f"unknown {kind} '{name}'. {advice}"


def _locate(conf: PathLike, beside: Path = Path(), where: str = "") -> Path:
    if os.path.isfile(beside / conf):  # noqa: PTH113, since Path's raises for too long a name
        return beside / conf
    named = {path.stem: path for path in sorted(SHARE.glob("conf/*.yaml"))}
    if str(conf) not in named:
        raise InputError(f"{where}No such file, and {unknown('model', conf, list(named))}")
    return named[str(conf)]


def _inherit(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path} is its own base. Remove one of the 'base' keys.")
    settings = read_yaml(path)
    if "base" not in settings:
        return settings
    base = _locate(str(settings.pop("base")), path.parent, f"{path}, base: ")
    return _merge(_inherit(base, (*children, path.resolve())), settings)


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if nested else value
    return merged


def _check_keys(settings: Mapping[str, Any], schema: type[msgspec.Struct], where: object) -> None:
    types = {field.name: field.type for field in msgspec.structs.fields(schema)}
    for key, value in settings.items():
        if key not in types:
            raise InputError(f"{where}: {unknown('key', key, list(types))}")
        for option in get_args(types[key]) or [types[key]]:
            if isinstance(value, dict) and hasattr(option, "__struct_fields__"):
                _check_keys(value, option, f"{where}, {key}")
