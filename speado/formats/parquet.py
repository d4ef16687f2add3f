"""Parquet: a passage a row."""

import pyarrow as pa
import pyarrow.parquet as pq

from speado.errors import SpeadoError
from speado.formats.document import Document
from speado.formats.limits import MAX_BYTES, check_size, check_table
from speado.formats.tables import find_column, no_such_column, table_document
from speado.text.passages import Marks, Passages

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
MAX_BATCH_ROWS = 4096


def read_parquet(content: bytes, column: str | None) -> Document:
    try:
        table = _read_table(content)
        number = find_column(table.column_names, column)
        if number is None:
            raise no_such_column(table.column_names, column)
        field = table.field(number)
        if (field.type.value_type if pa.types.is_dictionary(field.type) else field.type) not in TEXT_TYPES:
            raise SpeadoError(f"its column {field.name!r} holds {field.type}, not text: name another with --column")
        texts = table[number].cast(pa.large_string())
        passages = Passages.of(texts.fill_null("").to_numpy())
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise SpeadoError(f"it is not a whole Parquet file ({cause}): fetch or write it again") from None

    def render(marks: Marks) -> bytes:
        is_null = texts.is_null().to_numpy()
        punctuated = pa.array(passages.with_marks(marks).texts(), pa.large_string(), mask=is_null)
        if field.type == pa.null():
            return content
        file = pa.BufferOutputStream()
        pq.write_table(table.set_column(number, field, punctuated.cast(field.type)), file, compression="zstd")
        return file.getvalue().to_pybytes()

    return table_document("parquet", passages, render, table.remove_column(number))


def _read_table(content: bytes) -> pa.Table:
    """Reads a little at a time, because a small file can unpack to any size."""
    file = pq.ParquetFile(pa.BufferReader(content))
    check_table(file.metadata.num_rows, file.metadata.num_columns)
    groups = [file.metadata.row_group(number).total_byte_size for number in range(file.num_row_groups)]
    check_size(sum(groups), "unpacked, it")
    batches, size = [], 0
    # Every row may repeat a dictionary's value that is as large as its whole group.
    for batch in file.iter_batches(min(8 * MAX_BYTES // max([1, *groups]), MAX_BATCH_ROWS), use_threads=False):
        batches.append(batch)
        size += batch.nbytes
        check_size(size, "unpacked, it")
    return pa.Table.from_batches(batches, file.schema_arrow).combine_chunks()
