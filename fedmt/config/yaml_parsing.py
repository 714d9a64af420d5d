"""Parsing YAML, with error messages that name the origin and the line."""

from collections.abc import Hashable
from typing import Any

import yaml

from fedmt.errors import FedmtError

_BOOLEANS = {"true": True, "false": False}


class _StrictLoader(yaml.SafeLoader):
    """Rejects duplicate keys. Only `true` and `false` are booleans, since `no` is Norwegian's code."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"duplicate key '{key.value}'", problem_mark=key.start_mark
                )
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


_StrictLoader.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: _BOOLEANS.get(node.value.lower(), node.value)
)


def parse_yaml(content: bytes, origin: str) -> Any:
    try:
        return yaml.load(content, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        location = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ""
        if "\xa0".encode() in content:
            hint = " (it contains non-breaking spaces, common in pasted text: replace them with spaces)"
        raise FedmtError(f"{origin}{location}: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise FedmtError(f"{origin} is not UTF-8 text: save it as UTF-8") from None
