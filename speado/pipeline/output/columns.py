"""One schema for all of a job's Parquet: where a passage is from, its results, and the columns of input tables."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow as pa

from speado.pipeline.results import SCHEMA

ROW = pa.schema(
    [
        ("source", pa.string()),
        ("passage", pa.int64()),
        ("page", pa.string()),
        ("offset", pa.int64()),
        *SCHEMA,
        ("error", pa.string()),
        ("edited", pa.int64()),
    ]
)
OURS = frozenset([*ROW.names, "words"])


def widened(schema: pa.Schema, tables: Iterable[pa.Schema]) -> pa.Schema:
    """`schema` with room for the columns of these input tables."""
    fields = {field.name: field.type for field in schema}
    for table in tables:
        fields |= _places(fields, table)
    return pa.schema(fields)


def carried(columns: pa.Table, schema: pa.Schema) -> pa.Table:
    """A copy of an input table's columns, with their names and types in a schema that was widened for them."""
    names = list(_places({field.name: field.type for field in schema}, columns.schema))
    columns = conform(columns.rename_columns(names), pa.schema(map(schema.field, names)))
    return columns.take(np.arange(len(columns)))  # a slice would take its whole table along to the next worker


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Rows in a schema at least as wide as theirs."""
    present = set(rows.column_names)
    columns = [rows[f.name].cast(f.type) if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _places(fields: dict[str, pa.DataType], table: pa.Schema) -> dict[str, pa.DataType]:
    """Each column takes the first of its names that is free, or that has a type in common with it."""
    places: dict[str, pa.DataType] = {}
    for column in table:
        for name in _names(column.name):
            if name in OURS or name in places:
                continue
            if (common := _common_type(fields.get(name, pa.null()), column.type)) is not None:
                places[name] = common
                break
    return places


def _names(name: str) -> Iterator[str]:
    yield from (name, f"input_{name}")
    yield from (f"input_{name}_{number}" for number in count(2))


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type that holds every value of both."""
    if pa.types.is_dictionary(second):
        second = second.value_type
    second = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(second, second)
    with suppress(pa.ArrowException):
        common = pa.unify_schemas([pa.schema({"": first}), pa.schema({"": second})], promote_options="permissive")[0]
        if _holds(common.type, first) and _holds(common.type, second):
            return common.type
    return None


def _holds(wide: pa.DataType, narrow: pa.DataType) -> bool:
    """Arrow would also promote an integer to a float, which loses the end of a long identifier."""
    if pa.types.is_struct(narrow):
        return all(_holds(wide.field(field.name).type, field.type) for field in narrow)
    if pa.types.is_nested(narrow):
        return all(_holds(wide.field(i).type, narrow.field(i).type) for i in range(narrow.num_fields))
    return wide == narrow or not (narrow == pa.uint64() or (pa.types.is_integer(narrow) and pa.types.is_floating(wide)))
