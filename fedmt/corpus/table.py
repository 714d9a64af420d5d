"""The format-independent table that readers return, before column detection."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from fedmt.corpus.pairs import NotACorpusError

type Row = tuple[int, Sequence[str]]
type Record = tuple[int, dict[str, str]]

HEAD_ROWS = 500
MAX_FIELDS = 1000


@dataclass
class Table:
    name: str
    rows: Iterator[Row]
    """Each row's 1-based number in the file, and its cells."""
    header: Sequence[str] | None = None
    """Set by formats with named fields. In other formats, the header may be one of `rows`."""
    row_label: str = "row"
    """The format's term for a row, used in messages."""
    delimiter: str | None = None
    """Set by formats in which an unquoted delimiter shifts the following cells."""
    is_header_required: bool = False
    """True if, without a header, the file is indistinguishable from plain text with commas."""
    head: list[Row] = field(init=False)
    """The first `HEAD_ROWS` non-blank rows."""

    def __post_init__(self) -> None:
        self.head = list(islice((row for row in self.rows if any(map(str.strip, row[1]))), HEAD_ROWS))
        self.rows = chain(self.head, self.rows)

    @classmethod
    def from_records(cls, name: str, row_label: str, read_records: Callable[[], Iterator[Record]]) -> Table:
        """Calls `read_records` twice, because any record may introduce a new field."""
        fields: dict[str, str] = {}
        for _, record in read_records():
            fields |= record
            if len(fields) > MAX_FIELDS:
                raise NotACorpusError(
                    f"{name} has more than {MAX_FIELDS:,} field names: use the same names in every record"
                )
        rows = (
            (row_number, [record.get(key, "") for key in fields]) for row_number, record in read_records()
        )
        is_positional = all(key.isdecimal() for key in fields)
        return cls(name, rows, header=None if is_positional else list(fields), row_label=row_label)


def format_cell(value: object) -> str:
    """A typed value as a spreadsheet displays it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
