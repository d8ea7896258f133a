from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directives.errors import InputError
from directives.files import Document, parse, read_document, read_texts
from directives.skills import read_skill

SKILL = (
    "---\nname: refunds\ndescription: At the café.\n---\nCheck the order.\n\n---\n"
    "Then pay {{sum}} or ${x}."
)
READ = Document("refunds", "At the café.", "Check the order.\n\n---\nThen pay {{sum}} or ${x}.")


@pytest.mark.parametrize(
    "saved",
    [
        SKILL.encode(),
        SKILL.encode("utf-8-sig"),
        SKILL.encode("utf-16"),
        SKILL.encode("cp1252"),
        SKILL.replace("\n", "\r\n").encode(),
        SKILL.replace("\n", "\r").encode(),
        f"\n\n{SKILL}\n\n".encode(),
        SKILL.replace("---\n", "--- \n", 2).encode(),
        SKILL.replace(": ", ":\u00a0").encode(),
        SKILL.replace("name: ", "Name:").replace("description", "Description").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    Path("file.md").write_bytes(saved)
    assert read_document(Path("file.md")) == READ


@pytest.mark.parametrize(
    "text", ["Plain.", "---\nA rule.\n---\nMore.", "---\ntone: dry\n---\nMore.", "---\nname: open"]
)
def test_text_with_no_front_matter_of_ours_stays_whole(text):
    assert parse(text, "file") == Document("file", "", text)


@pytest.mark.parametrize("value", ["no", "007", "a: b # c", "[x]", "日本語"])
def test_front_matter_survives_being_written(value):
    document = Document(value, value, "Body.")
    assert parse(document.with_front_matter()) == document


FURTHER = (
    "license: MIT\nallowed-tools: [Read, 'Bash(git:*)']\ndisable-model-invocation: no\n"
    "metadata:\n  version: 1.10\n"
)
VALUES = st.lists(st.sampled_from([*"a :#'\"\n\\-é😀\t[{%|\r", "no", "---"]), max_size=6).map(
    "".join
)


def test_a_skill_keeps_its_further_keys_as_typed():
    Path("a.md").write_text(f"---\ndescription: Pays.\n{FURTHER}name: a\n---\nPay.")
    assert read_texts(Path("a.md"), "skills") == {
        "skills/a": f"---\nname: a\ndescription: Pays.\n{FURTHER}---\n\nPay."
    }


@given(VALUES, VALUES, st.sampled_from(["", FURTHER]))
@settings(derandomize=True, deadline=None)
def test_a_stored_skill_reads_the_same_with_no_yaml_parser(name, description, further):
    text = Document(name, description, "Pay.\n---\nThen stop.", further).with_front_matter()
    expected = parse(text, "a")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("directives.skills.parse", None)
        assert read_skill(text, "a") == Document(expected.name, expected.description, expected.body)


def test_a_folder_gives_its_texts_and_nothing_else():
    Path("set/nested").mkdir(parents=True)
    for name in (
        "one.MD",
        "two.txt",
        "nested/SKILL.md",
        "nested/notes.md",
        "README.md",
        "._one.md",
        "one.md~",
    ):
        Path("set", name).write_text(name)
    expected = {"lenses/nested": "nested/SKILL.md", "lenses/one": "one.MD", "lenses/two": "two.txt"}
    assert read_texts(Path("set"), "lenses") == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no skills"),
        ({"a.md": "---\nname: a\n---\n"}, "a.md is empty"),
        ({"a.md": SKILL, "Refunds.md": "Text."}, "also named"),
        (
            {"a.md": "---\nname: a\ndescription: Use when: asked\n---\nText."},
            r"a\.md: .*line 3.*Quote",
        ),
        ({"a.md": "---\nname: a\ndescription: [draft]\n---\nText."}, "must be text"),
    ],
)
def test_faults_are_named_with_their_files(files, message):
    Path("set").mkdir()
    for name, text in files.items():
        Path("set", name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_texts(Path("set"), "skills")
