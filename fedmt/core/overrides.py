"""Temporary changes to a mapping, such as the environment."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager


@contextmanager
def override_items[Value](mapping: MutableMapping[str, Value], values: Mapping[str, Value]) -> Iterator[None]:
    previous = {key: mapping[key] for key in values if key in mapping}
    mapping.update(values)
    try:
        yield
    finally:
        for key in values:
            mapping.pop(key, None)
        mapping.update(previous)
