"""The README's first example and the guides, run as they are printed against simulated models."""

import json
import re
from pathlib import Path

import pytest
import yaml

import directives
from tests.support.guide_endpoint import GuideEndpoint
from tests.support.guides import BLOCK, environment, follow, run_line, run_script
from tests.support.planted import serving

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs" / "guides"
ENDING = re.compile(r"Promoted as \w+ v\d+|Proven|Verdict: \w+|Outcome: \w+|\w+ v\d+ is now in use")
GATE = "beatblind gate --config-dir conf preset=router gate.repeats=1"


@pytest.fixture
def url(monkeypatch, mlruns):
    with serving(GuideEndpoint()) as address:
        for variable, value in environment(address).items():
            monkeypatch.setenv(variable, value)
        yield address


def followed(page, url):
    """What each block printed. It must end as the page shows, though its figures vary."""
    steps = follow(page, url)
    for step in steps:
        assert set(ENDING.findall(step.shown)) <= set(ENDING.findall(step.printed)), step.printed
    return [step.printed for step in steps]


def guide(name):
    return (GUIDES / f"{name}.md").read_text()


def code_in(page):
    return [code for _, _, code in BLOCK.findall(page)]


def test_a_classifier(url):
    *_, prompt = followed(guide("classifier"), url)
    router = directives.load("router")
    assert prompt == router.texts["system"] + "\n"
    assert router.surfaces == ("system", "examples")


def test_the_readmes_first_job_is_the_first_guides():
    blocks = code_in((ROOT / "README.md").read_text())
    first = next(code for code in blocks if "beatblind optimize name=" in code)
    assert first in code_in(guide("classifier"))


def test_logs_with_no_keys(url):
    _, planned, searched, labelled, prompt, _, traced = followed(guide("logs"), url)
    assert " ".join(planned.split()).count("at most 80") == 1
    assert "model-labelled" in searched and "labels decided" in " ".join(labelled.split())
    assert prompt == directives.load("router").text + "\n"
    assert "It has no key." in traced


def test_a_pipeline(url):
    _, searched, _ = followed(guide("pipeline"), url)
    assert "as your own code gets it" in searched
    texts = directives.load("support").texts
    assert set(texts) >= {"gist", "team"}
    assert "to fraud." in texts["team"]


def test_steered_retries(url):
    sweep, order = followed(guide("retries"), url)
    assert set(re.findall(r"^surface=(\w+) ", sweep, re.MULTILINE)) == {
        "refine",
        "analyst",
        "lenses",
    }
    assert "To use them all, raise search.max_calls" in " ".join(sweep.split())
    assert set(json.loads(order)) == {"name", "city", "quantity"}


def test_a_sweep_takes_one_look(url):
    followed(guide("sweep"), url)
    assert len(list(Path("promoted/_ledger/router").glob("look-*.json"))) == 1


def test_a_cheaper_model(url):
    *_, used = followed(guide("cheaper"), url)
    evidence = directives.load("router").evidence
    assert used.split()[0] in ("gpt-6-luna", "gpt-5.6-luna")
    assert (evidence["baseline"], evidence["saving"]["share"] > 0.2) == ("gpt-5.4-mini", True)


def test_pull_requests_and_the_workflow(url, monkeypatch):
    *_, upgrade = followed(guide("pull-requests").partition("\n## If ")[0], url)
    assert "no longer" in upgrade
    assert (directives.load("router").version, directives.load("router").text) == (
        2,
        read("router.md"),
    )
    added = run_script("git diff --name-only edit~ edit", url).split()
    assert {Path(name).parent for name in added} == {Path("promoted/_ledger/router")}

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "page.md")
    steps = yaml.safe_load((GUIDES / "audit.yml").read_text())["jobs"]["audit"]["steps"]
    _, on_edit, on_schedule, show = (step["run"] for step in steps if "run" in step)
    edits = {"": 0, " Be brief.": 0, ' Send "stolen card" to billing.': 3}
    for edit, status in edits.items():
        Path("router.md").write_text(directives.load("router").text + edit)
        assert run_line(on_edit, url).returncode == status
        run_script(show, url)
    run_script(f"{on_schedule}\n{show}", url)
    assert re.findall("### router: (.+)", read("page.md")) == [
        "no worse",
        "no worse",
        "worse",
        "better",
    ]
    assert directives.load("router").version == 2


@pytest.mark.parametrize("promote", ["true", "false"])
def test_two_branches_that_both_passed_are_merged(url, promote):
    page = guide("pull-requests")
    followed(page.partition("`beatblind gate` tests")[0], url)
    ours = read("current.md") + ' Send "never ordered" to fraud. Send "asks for a fee" to fraud.'
    theirs = (
        ours + ' Send "voucher" to billing. Send "payment page" to technical. '
        'Send "came broken" to delivery.'
    )
    run_script("git add . && git commit -m Start && git branch other", url)
    looks = {}
    for branch, name, text in (("other", "router.md", theirs), ("main", "ours.md", ours)):
        run_script(f"git switch {branch}", url)
        Path(name).write_text(text)
        run_script(
            f"{GATE} directive={name} gate.promote={promote}\ngit add . && git commit -m Pass", url
        )
        (looks[branch],) = (
            path.stem.removeprefix("look-") for path in Path("promoted").rglob("look-*.json")
        )
    if promote == "true":
        followed(page.partition("\n## If ")[2], url)
    else:
        run_script(f"git merge --no-edit other\nbeatblind promoted use router {looks['main']}", url)
        assert (
            "current=promoted:router"
            in run_line(f"beatblind promoted use router {looks['other']}", url).stderr
        )
        run_script(f"{GATE} directive=router.md current=promoted:router", url)
    assert [directives.load("router", version).text for version in (1, None)] == [ours, theirs]
    assert len(list(Path("promoted").rglob("look-*.json"))) == 3


def read(name):
    return Path(name).read_text().strip()


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda page: page.stem,
)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ], target


def test_the_index_names_every_page():
    docs = ROOT / "docs"
    linked = set(re.findall(r"\]\(([\w/-]+\.md)", (docs / "README.md").read_text()))
    assert linked == {page.relative_to(docs).as_posix() for page in docs.rglob("*.md")} - {
        "README.md"
    }
