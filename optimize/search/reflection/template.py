"""The layout of a reflection. `search.reflection` names a file to use in its place."""

from directives.compose import placeholders

DEFAULT_TEMPLATE = """\
{{text}}
Above is {{role}}.

{{goal}}

{{worker}}

{{others}}

{{classes}}

{{cases}}

{{successes}}

{{tasks}}

{{history}}

{{request}}"""


def check_template(template: str) -> None:
    known = placeholders(DEFAULT_TEMPLATE)
    if unknown := sorted(placeholders(template) - known):
        raise ValueError(
            f"has no section {{{{{unknown[0]}}}}}. Use any of: {', '.join(sorted(known))}"
        )
    if "text" not in placeholders(template):
        raise ValueError("never shows the text to change. Begin it with {{text}}")
