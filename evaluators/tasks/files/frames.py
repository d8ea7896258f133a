"""Tables with typed columns: a pandas DataFrame, or a Parquet file."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from directives.decoding import too_large
from directives.errors import InputError
from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.headers import positions, require
from evaluators.tasks.files.limits import MAX_FILE_BYTES, require_memory

if TYPE_CHECKING:
    import pandas

# The least that Python needs to hold them.
_BYTES_FOR_A_ROW, _BYTES_FOR_A_VALUE = 200, 8


def read_frame(frame: "pandas.DataFrame", source: str, columns: Sequence[str]) -> list[Row]:
    """A named index, as `set_index("id")` leaves it, is a column too."""
    names = [str(name) for name in frame.columns]
    # Column by column, because a row of mixed types would turn long whole numbers into floats.
    series: list[Any] = [frame.iloc[:, index] for index in range(len(names))]
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in names:
            names.append(str(name))
            series.append(frame.index.get_level_values(level))
    values = [
        list(column.to_numpy()) if column.dtype == "float32" else column.tolist()
        for column in series
    ]
    return _rows(names, values, source, columns)


def read_parquet(data: bytes, source: str, columns: Sequence[str]) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        if _unpacks_to_too_much(file):
            raise too_large(f"{source}, once unpacked,", MAX_FILE_BYTES)
        require_memory(source, file.metadata.num_rows, len(data))
        table = file.read()
        # Widened to 64 bits, a 32-bit 0.1 would read 0.10000000149011612.
        values = [
            list(c.to_numpy()) if c.type == pyarrow.float32() else c.to_pylist()
            for c in table.columns
        ]
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        raise InputError(
            f"{source} is not a readable Parquet file ({error}). Export it again."
        ) from error
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _rows(names, values, source, columns)


def _unpacks_to_too_much(file: Any) -> bool:
    """Whether the file is too large once unpacked.

    The stated size counts a repeated value once, so the values are counted, and then measured a few
    at a time.
    """
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    stated = sum(group.total_byte_size for group in groups)
    values = sum(
        group.column(index).num_values for group in groups for index in range(group.num_columns)
    )
    size = _BYTES_FOR_A_ROW * file.metadata.num_rows + _BYTES_FOR_A_VALUE * values
    if max(stated, size) > MAX_FILE_BYTES:
        return True
    # No value is longer than the stated size, which so bounds a batch of its copies.
    rows = min(max(16, MAX_FILE_BYTES // (8 * stated + 1)), 4096)
    sizes = accumulate(
        (batch.nbytes for batch in file.iter_batches(rows, use_threads=False)), initial=size
    )
    return any(so_far > MAX_FILE_BYTES for so_far in sizes)


def _rows(
    names: Sequence[str], values: Sequence[Sequence[Any]], source: str, columns: Sequence[str]
) -> list[Row]:
    layout = positions(names, columns, source)
    require(columns, layout, source)
    records = zip(*(values[index] for index in layout.values()), strict=True)
    return [
        Row(f"{source}, row {n}", dict(zip(layout, cells, strict=True)))
        for n, cells in enumerate(records, 1)
    ]
