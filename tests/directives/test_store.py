import json
import subprocess
import sys
from pathlib import Path

import pytest

import directives
from directives import Directive, InputError
from directives.store import Store

AWKWARD = "\ufeff  {{x}} {% raw %} ${y}\r\nnaïve \u2028 \n\n"


def promote(text, name="router", root=None):
    store = Store(root)
    with store.locked():
        return store.promote(Directive(name, {"system": text}, evidence={"look_id": text}))


def test_text_comes_back_byte_for_byte_and_a_pin_does_not_move():
    first = promote(AWKWARD)
    promote("second")
    assert directives.load("router", version=1) == first
    assert Path("promoted/router/v1/system.md").read_bytes() == AWKWARD.encode()
    assert (directives.load("router").text, directives.load("router").version) == ("second", 2)


def test_the_root_is_the_argument_then_the_variable(monkeypatch):
    promote("a", root="a")
    promote("b", root="b")
    monkeypatch.setenv("BEATBLIND_PROMOTED", "b")
    assert (directives.load("router", root="a").text, directives.load("router").text) == ("a", "b")


def test_an_unknown_name_or_version_says_which_exist():
    with pytest.raises(LookupError, match="Nothing is promoted there"):
        directives.load("router")
    promote("a")
    promote("b", "triage")
    with pytest.raises(InputError, match=r'These exist: router, triage\. Did you mean "router"'):
        directives.load("ruoter")
    with pytest.raises(InputError, match=r"no version 7\. These exist: 1\."):
        directives.load("router", 7)


@pytest.mark.filterwarnings("error")
def test_the_default_stands_in_quietly_until_a_promotion_and_loudly_for_a_lost_pin():
    fallback = directives.load("router", default="plain")
    assert (fallback.text, fallback.version, Path("promoted").exists()) == ("plain", None, False)
    promote("better")
    assert directives.load("router", default="plain").text == "better"
    with pytest.warns(UserWarning, match="no version 2"):
        assert directives.load("router", 2, default=fallback) is fallback


def test_an_edited_text_warns_at_the_line_that_loads_it():
    promote("gated")
    Path("promoted/router/v1/system.md").write_text("tweaked")
    with pytest.warns(UserWarning, match="edited after its gate") as caught:
        assert directives.load("router").text == "tweaked"
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("v1/directive.json", "<<<<<<< HEAD", "cannot be read"),
        ("v1/directive.json", '{"format": 1}', "is damaged"),
        ("v1/directive.json", '{"format": 2}', "Upgrade beatblind"),
        (
            "v1/directive.json",
            '{"format": 1, "texts": {"skills/../../../secret": ""}}',
            "cannot name a text",
        ),
        ("current.json", '{"format": 1}', "names no version"),
    ],
)
def test_a_damaged_file_is_named_and_no_default_hides_it(file, content, message):
    promote("a")
    Path("promoted/router", file).write_text(content)
    with pytest.raises(InputError, match=message):
        directives.load("router", default="plain")


@pytest.mark.parametrize(
    "name", ["../router", "/router", "a/b", "a\\b", "..", "", "router\n", "_ledger"]
)
def test_a_name_cannot_leave_the_folder(name):
    with pytest.raises(InputError, match="cannot be a name"):
        directives.load(name, default="plain")


def test_a_promotion_after_a_rollback_takes_a_new_number():
    promote("a")
    promote("b")
    assert (Store().roll_back("router"), directives.load("router").text) == (1, "a")
    with pytest.raises(InputError, match="earliest version"):
        Store().roll_back("router")
    assert (promote("c").version, directives.load("router", 2).text) == (3, "b")


RACER = """
import sys
from directives import Directive
from directives.store import Store
import filelock
store = Store()
print(flush=True)
sys.stdin.read()
for turn in range(8):
    with store.locked():
        store.promote(Directive("router", {"system": f"{sys.argv[1]}{turn}", "refine": \
f"{sys.argv[1]}{turn}"}))
"""


@pytest.mark.filterwarnings("error")
def test_processes_that_promote_at_once_share_no_version_and_a_reader_sees_only_whole_ones():
    promote("first")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, name], **pipes) for name in "abc"]
    for racer in racers:
        with racer.stdout:
            racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    while any(racer.poll() is None for racer in racers):
        assert len(set(directives.load("router").texts.values())) == 1
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    texts = sorted(directives.load("router", version).text for version in range(2, 26))
    assert texts == [f"{name}{turn}" for name in "abc" for turn in range(8)]
    assert json.loads(Path("promoted/router/current.json").read_text())["version"] == 25
