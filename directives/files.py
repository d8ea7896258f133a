"""Text files that hold a prompt: plain, or with YAML front matter."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from directives.decoding import read_text
from directives.directive import to_name
from directives.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20
LIBRARY = Path(__file__).with_name("library")


@dataclass(frozen=True)
class Document:
    name: str
    description: str
    body: str

    def with_front_matter(self) -> str:
        import frontmatter

        post = frontmatter.Post(self.body, name=self.name, description=self.description)
        return str(frontmatter.dumps(post, sort_keys=False, width=10_000))


@lru_cache(maxsize=256)
def parse(text: str, name: str = "") -> Document:
    """A leading block is front matter only if it has a `name` or `description`: prompts use `---` as a rule, too."""
    if not text.startswith("---"):
        return Document(name, "", text)
    import yaml  # late, because it is slow to import
    from frontmatter.default_handlers import YAMLHandler

    try:
        head, body = YAMLHandler().split(text)
    except ValueError:
        return Document(name, "", text)
    if not any(line.startswith(("name:", "description:")) for line in head.splitlines()):
        return Document(name, "", text)
    try:
        # The base loader keeps `no` and `007` as typed.
        fields = yaml.load(head, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the front matter is not YAML ({cause}). Quote any value that holds a colon.") from error
    if not isinstance(fields, dict):
        return Document(name, "", text)
    return Document(str(fields.get("name") or name), str(fields.get("description", "")).strip(), body.strip())


def read_document(path: Path) -> Document:
    text = read_text(path, limit=MAX_TEXT_BYTES).replace("\r\n", "\n").replace("\r", "\n").strip()
    try:
        return parse(text, path.parent.name if path.name == "SKILL.md" else path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_texts(path: Path, surface: str) -> dict[str, str]:
    """The texts that a file gives to a surface. A folder gives a whole set of lenses or skills."""
    if surface not in ("lenses", "skills"):
        return {surface: read_document(path).body}
    files = sorted([*path.glob("*.md"), *path.glob("*.txt"), *path.glob("*/SKILL.md")]) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no {surface}. Put one .md file there for each.")
    texts: dict[str, str] = {}
    for file in files:
        document = read_document(file)
        key = f"{surface}/{to_name(document.name)}"
        if not document.body:
            raise InputError(f"{file} is empty. Write the text in it, or remove it.")
        if key.casefold() in map(str.casefold, texts):
            raise InputError(f'{file}: another file in {path} is also named "{document.name}". Rename one.')
        texts[key] = document.with_front_matter() if surface == "skills" else document.body
    return texts


def starters(group: str) -> list[Path]:
    """The files of one group of the starter library, the plainest first."""
    return sorted((LIBRARY / group).glob("*.md"))
