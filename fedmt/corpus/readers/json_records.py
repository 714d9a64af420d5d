"""JSON and JSON Lines."""

import io
import json
from collections.abc import Iterator
from typing import Any

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.pairs import NotACorpusError
from fedmt.corpus.table import Record, Table, format_cell
from fedmt.errors import FedmtError

_MAX_FIELD_DEPTH = 10
# Numbers are parsed as strings, to preserve their formatting.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_json(context: ReadContext, file: File) -> Table:
    content = context.read_as_utf8(file)
    if _is_json_lines(content):
        return Table.from_records(
            file.name, "line", lambda: _convert_to_records(_parse_json_lines(content, file.name), file.name)
        )
    values = _extract_values(_parse_json(content, file.name, 1), file.name) if content.strip() else []
    return Table.from_records(
        file.name, "record", lambda: _convert_to_records(enumerate(values, 1), file.name)
    )


def _is_json_lines(content: bytes) -> bool:
    non_blank_lines = (line for line in io.BytesIO(content) if line.strip())
    first_line = next(non_blank_lines, b"").strip()
    return next(non_blank_lines, None) is not None and first_line[:1] + first_line[-1:] in (b"{}", b"[]")


def _parse_json_lines(content: bytes, file_name: str) -> Iterator[tuple[int, Any]]:
    for line_number, line in enumerate(io.BytesIO(content), 1):
        if line.strip():
            yield line_number, _parse_json(line.rstrip(), file_name, line_number)


def _parse_json(content: bytes, file_name: str, first_line_number: int) -> Any:
    try:
        return _DECODER.decode(content.decode())
    except json.JSONDecodeError as error:
        line_number = first_line_number + error.lineno - 1
        raise FedmtError(
            f"{file_name}, line {line_number}, column {error.colno} is not valid JSON: {error.msg}"
        ) from None
    except RecursionError:
        raise FedmtError(f"{file_name}, line {first_line_number}: the JSON is nested too deeply") from None


def _extract_values(document: Any, file_name: str) -> list[Any]:
    """One value per record, from a list, an object that wraps a list, or an object with a list per column."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    record_lists = [value for value in lists.values() if isinstance(value[0], dict | list)]
    if len(record_lists) > 1:
        raise NotACorpusError(
            f"{file_name} contains {len(record_lists)} lists of records, expected 1: "
            "save each in a separate file"
        )
    if record_lists or len(lists) < 2:
        return record_lists[0] if record_lists else [document]
    lengths = [len(column) for column in lists.values()]
    if len(set(lengths)) > 1:
        raise NotACorpusError(f"{file_name} contains lists of unequal length: {', '.join(map(str, lengths))}")
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]


def _convert_to_records(values: Iterator[tuple[int, Any]], file_name: str) -> Iterator[Record]:
    for record_number, value in values:
        if isinstance(value, list):
            value = {str(index): cell for index, cell in enumerate(value)}
        if not isinstance(value, dict | None):
            raise NotACorpusError(
                f"{file_name}, record {record_number} is a scalar, expected an object with two languages"
            )
        yield record_number, _flatten_record(value or {})


def _flatten_record(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    fields: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < _MAX_FIELD_DEPTH:
            fields |= _flatten_record(value, f"{prefix}{key}.")
        elif not isinstance(value, dict | list):
            fields[prefix + key] = format_cell(value)
    return fields
