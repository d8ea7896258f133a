"""Tables with typed columns: a pandas DataFrame, or a Parquet file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from directives.decoding import too_large
from directives.errors import InputError
from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.headers import positions, require
from evaluators.tasks.files.limits import MAX_FILE_BYTES

if TYPE_CHECKING:
    import pandas


def read_frame(frame: "pandas.DataFrame", source: str, columns: Sequence[str]) -> list[Row]:
    """A named index, as `set_index("id")` leaves it, is a column too."""
    names = [str(name) for name in frame.columns]
    # Column by column, because a row of mixed types would turn long whole numbers into floats.
    series: list[Any] = [frame.iloc[:, index] for index in range(len(names))]
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in names:
            names.append(str(name))
            series.append(frame.index.get_level_values(level))
    values = [list(column.to_numpy()) if column.dtype == "float32" else column.tolist() for column in series]
    return _rows(names, values, source, columns)


def read_parquet(data: bytes, source: str, columns: Sequence[str]) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        unpacked = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
        if unpacked > MAX_FILE_BYTES:
            raise too_large(f"{source}, once unpacked,", MAX_FILE_BYTES)
        table = file.read()
        # Widened to 64 bits, a 32-bit 0.1 would read 0.10000000149011612.
        values = [list(c.to_numpy()) if c.type == pyarrow.float32() else c.to_pylist() for c in table.columns]
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        raise InputError(f"{source} is not a readable Parquet file ({error}). Export it again.") from error
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _rows(names, values, source, columns)


def _rows(names: Sequence[str], values: Sequence[Sequence[Any]], source: str, columns: Sequence[str]) -> list[Row]:
    layout = positions(names, columns, source)
    require(columns, layout, source)
    records = zip(*(values[index] for index in layout.values()), strict=True)
    return [Row(f"{source}, row {n}", dict(zip(layout, cells, strict=True))) for n, cells in enumerate(records, 1)]
