"""Parquet files, and the Arrow tables of Hugging Face datasets."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyarrow import parquet

from fedmt.corpus.archives import File, check_size
from fedmt.corpus.context import ReadContext
from fedmt.corpus.table import Row, Table, format_cell
from fedmt.errors import FedmtError

BATCH_ROWS = 4096


def read_parquet(_: ReadContext, file: File) -> Table:
    def read_batches() -> Iterator[pa.Table]:
        byte_count = 0
        try:
            parquet_file = parquet.ParquetFile(pa.BufferReader(file.read_bytes()))
            row_groups = map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups))
            check_size(sum(row_group.total_byte_size for row_group in row_groups), file.name)
            for batch in parquet_file.iter_batches(BATCH_ROWS):
                byte_count += batch.nbytes
                check_size(byte_count, file.name)
                yield pa.Table.from_batches([batch])
        except pa.ArrowException, OSError:
            raise FedmtError(f"{file.name} is corrupted, or is not a Parquet file") from None

    return convert_arrow_batches(file.name, read_batches())


def convert_arrow_batches(table_name: str, batches: Iterable[pa.Table]) -> Table:
    header: list[str] = []

    def iterate_rows() -> Iterator[Row]:
        row_number = 1
        for batch in map(_select_scalar_columns, batches):
            header[:] = batch.column_names
            columns = [map(format_cell, column.to_pylist()) for column in batch.columns]
            yield from enumerate(zip(*columns, strict=True), row_number)
            row_number += len(batch)

    return Table(table_name, iterate_rows(), header)


def _select_scalar_columns(batch: pa.Table) -> pa.Table:
    """Flatten structs to dotted names, and drop list and binary columns such as audio or images."""
    while any(pa.types.is_struct(field.type) for field in batch.schema):
        batch = batch.flatten()
    type_predicates = (pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary)
    return batch.select(
        [
            index
            for index, field in enumerate(batch.schema)
            if not any(is_excluded(field.type) for is_excluded in type_predicates)
        ]
    )
