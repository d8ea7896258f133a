from pathlib import Path

import pytest
from filelock import FileLock

import directives
from directives import BeatblindError, Directive, InputError
from directives.examples import WorkedExample, write_examples
from directives.registry import cause_of, read_prompt, read_template
from directives.store import Store
from optimize.views.mlflow.registration import register
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind

AWKWARD = "  {{x}} {% if %} ${y}\r\nnaïve\n\n"


def promote(texts, surfaces=("system",), root=None):
    store = Store(root)
    with store.locked():
        promoted = store.promote(
            Directive("router", texts, surfaces, evidence={"look_id": str(texts)[:200]})
        )
        register(store, "router")
    return promoted


@pytest.mark.usefixtures("mlruns")
@pytest.mark.filterwarnings("error::directives.store.EditedWarning")
def test_the_registry_gives_back_what_the_folder_does():
    first = promote({"system": "Base.", "refine": AWKWARD, "analyst": ""}, ("refine",))
    second = promote({"system": "", "lenses/b": AWKWARD, "lenses/a": "A."}, ("lenses",))
    assert (
        directives.load("prompts:/router/1")
        == directives.load("prompts:/router", version=1)
        == first
    )
    assert (
        directives.load("prompts:/router@promoted") == directives.load("prompts:/router") == second
    )
    assert list(directives.load("prompts:/router").texts) == list(second.texts)
    assert open_client().get_prompt_version("router", 1).template[0]["content"] == "Base."
    assert (register(Store(), "router"), len(open_client().search_prompt_versions("router"))) == (
        2,
        2,
    )


@pytest.mark.usefixtures("mlruns")
def test_a_rollback_moves_the_alias_and_registering_again_does_not_undo_it():
    promote({"system": "one"})
    promote({"system": "two"})
    assert directives.load("prompts:/router").text == "two"
    assert "is now prompts:/router/1" in beatblind("promoted", "rollback", "router").stdout
    register(Store(), "router")
    assert directives.load("prompts:/router").text == directives.load("router").text == "one"


@pytest.mark.usefixtures("mlruns")
def test_a_stale_folder_does_not_take_the_alias_back():
    promote({"system": "mine"})
    promote({"system": "a colleague's"}, root="theirs")
    register(Store(), "router")
    assert directives.load("prompts:/router").text == "a colleague's"


@pytest.mark.usefixtures("mlruns")
def test_an_edited_text_is_not_registered_with_evidence_that_is_not_its_own():
    Store().promote(Directive("router", {"system": "gated"}))
    Path("promoted/router/v1/system.md").write_text("tweaked")
    with pytest.raises(BeatblindError, match="edited after its gate"):
        register(Store(), "router")
    assert not open_client().search_prompts()


@pytest.mark.usefixtures("mlruns")
def test_what_is_missing_or_foreign_is_named():
    promote({"system": "one"})
    open_client().create_prompt("other")
    open_client().create_prompt_version("other", "by hand")
    for uri, message in {
        "prompts:/ruoter": 'Did you mean "router"',
        "prompts:/router/9": 'no version or alias "9"',
        "prompts:/router@staging": 'no version or alias "staging"',
        "prompts:/router/v1": "is not one prompt version",
        "prompts:/other/1": "not promoted by beatblind",
    }.items():
        with pytest.raises(InputError, match=message):
            directives.load(uri)


def chat(*turns):
    return [{"role": role, "content": words} for role, words in turns]


@pytest.mark.usefixtures("mlruns")
def test_anyones_prompt_is_read_and_named_by_its_number():
    ours, client = promote({"system": "gated"}), open_client()
    client.register_prompt("router", "by hand, after the promotion")
    client.register_prompt("_theirs", "  Sort {{ text }}.\n")
    turns = [
        ("system", "Sort."),
        ("user", "Hi"),
        ("assistant", "greeting"),
        ("user", "Text: {{text}}"),
    ]
    client.register_prompt("_theirs", chat(*turns))
    client.set_prompt_alias("_theirs", "live", 1)
    assert read_prompt("prompts:/router")[:2] == ("prompts:/router/1", ours)
    assert read_prompt("prompts:/router@latest")[:2] == (
        "prompts:/router/2",
        "by hand, after the promotion",
    )
    assert read_prompt("prompts:/_theirs@live")[:2] == (
        "prompts:/_theirs/1",
        "  Sort {{ text }}.\n",
    )
    texts = {
        "system": "Sort.",
        "examples": '{"user": "Hi", "assistant": "greeting"}',
        "template": "Text: {{text}}",
    }
    assert (
        read_prompt("prompts:/_theirs")[:2]
        == read_prompt("prompts:/_theirs/2")[:2]
        == ("prompts:/_theirs/2", texts)
    )


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% if x %}a{% endif %}", "Jinja statements"),
        (chat(("user", "a"), ("system", "b")), "has the roles user, system"),
        (chat(("user", "a"), ("user", "b")), "has the roles user, user"),
        (chat(("user", "{{q}}"), ("assistant", "The answer is")), "has {{q}} in an earlier turn"),
        (chat(("user", [{"type": "image_url", "image_url": {"url": "x"}}])), "not text"),
    ],
)
def test_a_prompt_that_would_be_sent_otherwise_than_mlflow_sends_it_is_refused(template, message):
    with pytest.raises(InputError, match=message):
        read_template(template, "prompts:/p/1")


@pytest.mark.usefixtures("mlruns")
def test_the_folder_is_not_locked_while_the_registry_is_asked(monkeypatch):
    promote({"system": "one"})
    promote({"system": "two"})

    def open_with_the_folder_free():
        with FileLock("promoted/.lock", timeout=0):
            return open_client()

    monkeypatch.setattr("optimize.views.mlflow.registration.open_client", open_with_the_folder_free)
    assert "is now prompts:/router/1" in beatblind("promoted", "rollback", "router").stdout


def test_loading_makes_no_store():
    assert directives.load("prompts:/router@promoted", default="plain").text == "plain"
    assert not list(Path().iterdir())


def test_an_error_loses_the_password_in_an_address():
    assert cause_of(OSError("API request to http://me:p@ss@127.0.0.1:5/api failed")).endswith(
        "//[key]@127.0.0.1:5/api failed"
    )


def test_a_rollback_stands_when_the_store_is_damaged_and_says_how_to_move_the_alias_later():
    for text in ("one", "two"):
        Store().promote(Directive("router", {"system": text}))
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").write_text("this is no database " * 100)
    done = beatblind("promoted", "rollback", "router")
    assert (done.returncode, directives.load("router").text) == (1, "one")
    assert done.stderr.endswith("beatblind promoted rollback router 1\n")


@pytest.mark.usefixtures("mlruns")
def test_a_pool_longer_than_a_tag_comes_back_whole_and_stays_out_of_the_template():
    rows = (WorkedExample(f"Ticket {number} " + "é" * 200, "cards") for number in range(1200))
    promoted = promote({"system": "Route.", "nearest": write_examples(rows, 2)}, ("nearest",))
    assert directives.load("prompts:/router") == promoted
    assert len(open_client().get_prompt_version("router", 1).template) == 2
