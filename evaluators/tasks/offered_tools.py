"""The tools that a row offers the model."""

import re
from collections.abc import Collection, Iterator

from directives.errors import InputError
from directives.tools import Tool, read_tools
from evaluators.tasks.config import DataConfig
from evaluators.tasks.files.cells import Row, unpacked
from evaluators.tasks.files.headers import fold
from evaluators.tasks.paths import follow

# OpenAI's name and its older one, and BFCL's.
_COLUMNS = ("tools", "functions", "function")
_MARKS_OF_A_TOOL = {
    *("function", "parameters", "input_schema", "inputSchema"),
    *("functionDeclarations", "function_declarations"),
}
_UNPARSED_TOOLS = re.compile(
    rf"""\s*[\[{{].*?["'](?:{"|".join(_MARKS_OF_A_TOOL)})["']:""", re.DOTALL
)


def offered_tools(row: Row, config: DataConfig, shown: Collection[str]) -> tuple[Tool, ...]:
    """Those of the column `data.tools`, or by default of a column with a usual name.

    By default, a column that is `shown` as text or lists other things is an ordinary field.
    """
    if config.tools is None:
        return ()
    is_named = config.tools != "auto"
    for column in [config.tools] if is_named else _usual_columns(config):
        cell = unpacked(follow(row.cells, column))
        if not cell:
            continue
        listed = list(map(unpacked, cell if isinstance(cell, list) else [cell]))
        is_shown = fold(column) in map(fold, (*shown, *config.prompt))
        are_tools = any(isinstance(tool, dict) and _MARKS_OF_A_TOOL & set(tool) for tool in listed)
        is_broken = isinstance(cell, str) and bool(_UNPARSED_TOOLS.match(cell))
        if not is_named and (is_shown or not (are_tools or is_broken)):
            continue
        try:
            if is_broken:  # as when a spreadsheet cuts a long cell short
                raise InputError("the tools are not valid JSON, and may be cut off. Correct them.")
            return read_tools(listed)
        except InputError as error:
            raise InputError(
                f'{row.place}: in "{column}", {error} To send no tools, add data.tools=null.'
            ) from error
    return ()


def _usual_columns(config: DataConfig) -> Iterator[str]:
    """A logged request has its tools beside its messages."""
    for column in config.prompt:
        if "." in column:
            yield from (f"{column.rpartition('.')[0]}.{name}" for name in _COLUMNS)
    yield from _COLUMNS
