"""Text files that hold a prompt: plain, or with YAML front matter."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from directives.decoding import read_text
from directives.errors import InputError
from directives.names import to_name
from directives.surfaces import kind_of

MAX_TEXT_BYTES = 4 * 2**20
LIBRARY = Path(__file__).with_name("library")
_SUFFIXES = (".md", ".markdown", ".txt")
_OWN_KEY = re.compile(r"^(name|description) *:", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """A text file with its front matter.

    `further` is the YAML of any other keys of the front matter, such as `license` or
    `allowed-tools`.
    """

    name: str
    description: str
    body: str
    further: str = ""

    def with_front_matter(self) -> str:
        from frontmatter.default_handlers import YAMLHandler

        head = YAMLHandler().export(
            {"name": self.name, "description": self.description}, sort_keys=False, width=10_000
        )
        return f"---\n{head}\n{self.further}---\n\n{self.body}".strip()


@lru_cache(maxsize=256)
def parse(text: str, name: str = "") -> Document:
    """Split a file into its front matter and its body.

    A leading block is front matter only if it has a `name` or `description`: prompts use `---` as a
    rule, too.
    """
    if not text.startswith("---"):
        return Document(name, "", text)
    import yaml  # late, because it is slow to import
    from frontmatter.default_handlers import YAMLHandler

    try:
        head, body = YAMLHandler().split(text)
    except ValueError:
        return Document(name, "", text)
    # Text copied from a web page has no-break spaces, which YAML takes for letters.
    head = head.replace("\u00a0", " ")
    if not _OWN_KEY.search(head):
        return Document(name, "", text)
    head = _OWN_KEY.sub(lambda key: f"{key[1].lower()}: ", head)
    try:
        # The base loader keeps `no` and `007` as typed.
        fields = yaml.load(head, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = (
            f"line {mark.line + 1}: {getattr(error, 'problem', '')}"
            if mark
            else str(error).partition("\n")[0]
        )
        raise InputError(
            f"the front matter is not YAML ({cause}). Quote any value that holds a colon."
        ) from error
    if not isinstance(fields, dict):
        return Document(name, "", text)
    name_and_description = fields.get("name") or name, fields.get("description", "")
    if not all(isinstance(value, str) for value in name_and_description):
        raise InputError(
            "the name and the description in the front matter must be text. Put quotes around them."
        )
    return Document(
        name_and_description[0], name_and_description[1].strip(), body.strip(), _further(head)
    )


def _further(head: str) -> str:
    """Nodes and not values, so that `1.10` and `no` are written back as they were typed."""
    import yaml

    node = yaml.compose(head, Loader=yaml.SafeLoader)
    assert node
    node.value = [
        (key, value) for key, value in node.value if key.value not in ("name", "description")
    ]
    return (
        yaml.serialize(node, width=10_000, allow_unicode=True).removesuffix("...\n")
        if node.value
        else ""
    )


def read_document(path: Path) -> Document:
    text = read_text(path, limit=MAX_TEXT_BYTES).replace("\r\n", "\n").replace("\r", "\n").strip()
    try:
        return parse(text, path.absolute().parent.name if _is_skill_file(path) else path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_texts(path: Path, surface: str) -> dict[str, str]:
    """The texts that a file gives to a surface. A folder gives a whole set of lenses or skills."""
    if not kind_of(surface).is_set:
        return {surface: read_document(path).body}
    files = text_files(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no {surface}. Put one .md file there for each.")
    texts: dict[str, str] = {}
    for file in files:
        document = read_document(file)
        key = f"{surface}/{to_name(document.name)}"
        if not document.body:
            raise InputError(f"{file} is empty. Write the text in it, or remove it.")
        if key.casefold() in map(str.casefold, texts):
            raise InputError(
                f'{file}: another file in {path} is also named "{document.name}". Rename one.'
            )
        texts[key] = document.with_front_matter() if kind_of(surface).heading else document.body
    return texts


def text_files(folder: Path) -> list[Path]:
    """The text files of a folder.

    What editors and archives leave behind is skipped, and so is a README, which is written for
    people.
    """
    files = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in _SUFFIXES and file.stem.lower() != "readme"
    ]
    files += filter(_is_skill_file, folder.glob("[!.]*/*"))
    return sorted(
        file for file in files if file.is_file() and not file.name.startswith((".", "~$"))
    )


def _is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md"


def starters(group: str) -> list[Path]:
    """The files of one group of the starter library, the plainest first."""
    return sorted((LIBRARY / group).glob("*.md"))
