import codecs
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directives.decoding import decode, read_text
from directives.errors import InputError

TEXT = "Café “au lait” costs 5 €\r\nsecond line\n"


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF8 * 2, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (b"", "cp1252"),
    ],
)
def test_every_encoding_gives_the_same_text_and_line_ends(tmp_path, mark, encoding):
    path = tmp_path / "prompt.md"
    path.write_bytes(mark + TEXT.encode(encoding))
    assert read_text(path) == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Café", "cp1252"),
        ("5 €\n", "cp1252"),
        ("été à Noël", "cp1252"),
        ("½ \N{MULTIPLICATION SIGN} ¾ = ?", "utf-8"),
        ("prompt,answer\na\N{ZERO WIDTH SPACE}b,1\n", "utf-8"),
        ("BMI,answer\n", "utf-8"),
        ("x² + y²", "utf-16-le"),
        ("prompt,answer\n" + "How much is £5 plus £3?,£8\n" * 20, "cp1252"),
        ("Qual è la città più bella d'Italia? Perché è così famosa?", "cp1252"),
        ("Plain words.\n" * 20_000 + "Café", "cp1252"),
        ("\x1b[31mfailed\x1b[0m: café", "utf-8"),
        ('<meta charset="windows-1252"> Café', "utf-8"),
        ("日本の首都はどこですか", "cp932"),
        ("中国的首都是哪里", "gb18030"),
    ],
    ids=lambda value: value[-20:],
)
def test_texts_with_few_signs_of_their_encoding(text, encoding):
    assert decode(text.encode(encoding), "tasks.csv") == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3 and so on", "binary"),
        (bytes(range(256)), "binary"),
        (b"a line of ordinary text\nand another, padded\0\nand a third one", "line 2: a zero byte"),
        (codecs.BOM_UTF16_LE + b"a\0b", "not valid UTF-16"),
    ],
)
def test_what_would_be_garbage_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        decode(data, "prompt.md")


def test_a_path_that_gives_no_text_is_named(tmp_path):
    (tmp_path / "loop.md").symlink_to("loop.md")
    (tmp_path / "long.md").write_text("x" * 11)
    for name, message in [
        ("no.md", "does not exist"),
        ("", "folder"),
        ("loop.md", "cannot be read"),
    ]:
        with pytest.raises(InputError, match=f"{name} .*{message}"):
            read_text(tmp_path / name)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        read_text(tmp_path / "long.md", limit=10)
    assert read_text(tmp_path / "long.md", limit=11) == "x" * 11


@settings(derandomize=True, deadline=None)
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0")),
    st.sampled_from(["utf-8", "utf-16", "utf-32"]),
)
def test_unicode_survives(text, encoding):
    assert decode(f"<{text}>".encode(encoding), "file") == f"<{text}>"


def test_a_small_file_takes_little_memory_whatever_the_limit(tmp_path):
    (tmp_path / "small.md").write_text("x" * 9000)
    read_text(tmp_path / "small.md")  # so that imports are not counted
    tracemalloc.start()
    read_text(tmp_path / "small.md", limit=512 * 2**20)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 2**20


@pytest.mark.parametrize(
    ("text", "encoding"), [("Где моя посылка?", "cp1251"), ("Πού είναι το δέμα μου;", "cp1253")]
)
def test_another_alphabet_does_not_pass_for_western_text(text, encoding):
    data = ("prompt,answer\n" + f"{text},delivery\n" * 20).encode(encoding)
    with pytest.raises(InputError, match=r"tasks.csv, line 2.*UTF-8"):
        decode(data, "tasks.csv")
    assert text in decode(data, "tasks.csv", encoding)
