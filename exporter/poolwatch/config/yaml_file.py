"""A YAML file as a checked structure. Errors name the file and the key, and never quote a line."""

import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from poolwatch.databases.credentials import read_text
from poolwatch.errors import ConfigError

T = TypeVar("T")

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_PLAIN_WORDS = {"`object`": "keys and values", "`array`": "a list", "`str`": "text", "`float`": "a number"}


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _Loader(yaml.SafeLoader):
    """Leaves each scalar as text for the schema to convert, so that a status of NO or 010 stays as it was written."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] in (_NULL, _MERGE)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be plain text", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{_key(key.value)} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        super().flatten_mapping(node)
        # A key of its own overrides a merged one. Dropping the loser keeps this safe to repeat for each alias.
        node.value = list({key.value: (key, value) for key, value in node.value}.values())


def load(path: Path, schema: type[T]) -> T:
    text = "\n".join(line.rstrip() for line in read_text(path).split("\n"))  # YAML refuses a trailing tab.
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = (error.problem or "").replace(r"'\t'", "tab")
        # What the parser quotes, beyond one punctuation mark, may be part of a secret.
        problem = re.sub(r"""(alias|tag|handle|anchor) ['"].*""", r"\1", problem)
        raise ConfigError(f"{path}{line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError):  # The last three: a bad !!tag.
        raise ConfigError(f"{path}: not valid YAML: it has a control character, a bad tag or endless nesting") from None
    try:
        document = _without_empty_keys({} if document is None else document, inspect.type_info(schema))
        return msgspec.convert(document, schema, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_explain(str(error), schema)}") from None


def _without_empty_keys(value: Any, expected: Any) -> Any:
    """A known key with no value, such as a list whose items are all commented out, counts as left out."""
    if isinstance(expected, inspect.StructType) and isinstance(value, dict):
        types = {field.encode_name: field.type for field in expected.fields}
        given = {key: item for key, item in value.items() if item is not None or key not in types}
        return {key: _without_empty_keys(item, types.get(key)) for key, item in given.items()}
    if isinstance(expected, inspect.CollectionType) and isinstance(value, list):
        return [_without_empty_keys(item, expected.item_type) for item in value]
    return value


def _key(name: str) -> str:
    """A slip in the punctuation can turn a URL or a password into a key."""
    return f"the key `{name}`" if re.fullmatch(r"[\w -]{1,40}", name) else "a key"


def _explain(message: str, schema: type) -> str:
    problem, _, location = message.partition(" - at `")
    place = location.rpartition("$")[2].strip(".`")
    expected = _type_at(place, schema)
    if isinstance(expected, inspect.StructType) and (unknown := re.search(r"unknown field `(.*)`", problem, re.S)):
        allowed = [field.encode_name for field in expected.fields]
        guess = "".join(f" (did you mean `{one}`?)" for one in difflib.get_close_matches(unknown[1], allowed, 1))
        problem = f"{_key(unknown[1])} is unknown{guess}; allowed: {', '.join(allowed)}"
    elif isinstance(expected, inspect.LiteralType):
        problem = f"it must be one of {', '.join(map(str, expected.values))}"
    else:
        problem = problem.replace("Object missing required field", "it needs a value for").replace(" | null", "")
        for term, words in _PLAIN_WORDS.items():
            problem = problem.replace(term, words)
    return f"{place or 'the top level'}: {problem[0].lower()}{problem[1:]}"


def _type_at(place: str, schema: type) -> Any:
    found: Any = inspect.type_info(schema)
    for step in re.findall(r"\[[^]]*]|[^.[]+", place):
        if isinstance(found, inspect.StructType):
            found = next(field.type for field in found.fields if field.encode_name == step)
        else:
            found = getattr(found, "item_type", None)
        if isinstance(found, inspect.UnionType):
            found = found.types[0]
    return found
