"""Detects template syntax other than `{{column}}`, which would reach the model unfilled."""

import re
from collections.abc import Iterable

from directives.errors import InputError

# Each is a name for the message, and what to write in its place. Jinja's {# comments #} are not
# here: nothing in them is left unfilled, and stored runs hold them as text.
_SYNTAXES = {
    "statement": ("a Jinja statement", "Work the text out in a column of the data"),
    "section": ("a Mustache or Handlebars tag", "Work the text out in a column of the data"),
    "expression": ("an expression or a filter", "Put its value in a column of the data"),
}
_FOREIGN = re.compile(
    r"""(?P<escape>\\?)(?:
        (?P<statement>\{%[-+]?\s*+[a-z]\w*+(?:[^%]|%(?!\})){0,500}+%\})
      | (?P<section>\{\{~?\s*+[#/^>!&][^{}]{0,500}+\}\}|(?<![\w{}^])\{\{\{\ *+\w[\w.]*+\ *+\}\}\})
      | (?P<expression>(?<![\w}^])\{\{(?:
            [-~$.]\s*+[^\W\d][^{}]{0,200}+    # trimmed, or as Go and Semantic Kernel write it
          | \s++[$.][^\W\d][^{}]{0,200}+
          | \s*+[^\W\d][\w.]*+
            (?:\s*+[|\[(~+*=<>?]|\s++(?:if|or)\s++['"\w][^{}'"]*+['"]|\s++['"]|\ *+[\t\r\n])
            [^{}]{0,200}+
          | \s*+(?:"[^"{}]*+"|'[^'{}]*+')\s*+(?:[|~]|if\b)[^{}]{0,200}+
          | \ *+[\t\r\n]\s*+[\w.]++\s*+
        )\}\})
    )""",
    re.VERBOSE,
)
# As str.format, f-strings, string.Template, the % operator and a few prompt tools write a variable.
# What has no group is text or is filled: LaTeX, an escaped tag, and a placeholder.
_VARIABLE = re.compile(
    r"""\\(?![nt]\{)[a-zA-Z]++(?:\{[^{}]*+\})++ | (?<![a-z]{2})[_^]\{ | \\\{++
      | \{\{\ *+\w(?:[\w .-]{0,80}\w)?\ *+\}\}
      | \{\{(?!\s*+\w++:\ )(?P<expression>[^{}"']{1,200}+)\}\}
      | \$?\{\ *+(?P<field>[^\W\d](?:[\w .-]|\(\)|\[[^][{}]{1,80}\]){0,80}?)\ *+
        =?(?:![rsa])?(?::(?:[-<>^=+*%.,\d][^{}"':]{0,20}|[sdf]))?\}
      | (?<![a-zA-Z\d$\\])\$(?P<word>[^\W\d]\w++)(?![\w$])
      | %\((?P<key>[\w ]++)\)[-+#\d.]*+[a-z]
      | (?:<%=|\[\[)\ *+(?P<tag>\w++)\ *+(?:%>|\]\])
    """,
    re.VERBOSE,
)


def refuse_foreign_tags(text: str) -> None:
    """Raises InputError at the first tag of another template language that has no backslash."""
    for found in _FOREIGN.finditer(text):
        if not found["escape"]:
            what, remedy = _SYNTAXES[str(found.lastgroup)]
            raise InputError(
                f"line {_line_of(found)}: {found[0]:.80} is {what}, which would reach the model as "
                f"it is. Only {{{{column}}}} is filled. {remedy}, and name that. If the tag is "
                "meant as text, put a backslash before it."
            )


def refuse_foreign_variables(text: str, columns: Iterable[str]) -> None:
    """Raises InputError if a column is named as `{column}` or the like. Other braces are text."""
    known = {column.casefold(): column for column in columns}
    for found in _VARIABLE.finditer(text):
        written = found[found.lastgroup].casefold() if found.lastgroup else ""
        joints = r"\W+" if found.lastgroup == "expression" else r"""[][.'"]+"""
        pieces = [written, *re.split(joints, written)]
        if name := next((known[piece] for piece in pieces if piece in known), None):
            raise InputError(
                f"line {_line_of(found)}: {found[0]} names a column, but would reach the model as "
                f"it is. Write {{{{{name}}}}} to fill it in; other braces need no doubling. If it "
                f"is meant as text, write <{name}>."
            )


def without_escapes(text: str) -> str:
    """The text as it is sent: a backslash that keeps a foreign tag as text is dropped."""
    if "\\{" not in text:
        return text
    return _FOREIGN.sub(lambda found: found[0].removeprefix("\\"), text)


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
