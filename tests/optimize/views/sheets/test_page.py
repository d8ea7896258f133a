"""The page in a real browser, opened from a file with no network."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from optimize.commands.study.review.key import Output
from optimize.commands.study.review.sheets import Judgment, judgments_in, review_sheet
from optimize.views.sheets.files import write_sheet
from optimize.views.sheets.reading import read_filled
from tests.support.ballots import question, sheet
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.helpdesk import TEAMS, helpdesk, team_of

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not CHROMIUM and not os.environ.get("CI"), reason="chromium is not installed"
    ),
]
MARKUP = '</script><img src=x onerror="document.title=1"><!-- {{ 7 * 7 }} & "so on"'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(300_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def show(page, made):
    write_sheet(made, Path("labels.csv"))
    page.goto(Path("labels.html").resolve().as_uri())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, key="Control+s"):
    with page.expect_download() as download:
        press(page, key)
    download.value.save_as("saved.csv")
    return Path("saved.csv")


@pytest.fixture
def awaiting():
    """Before the browser starts, since Playwright keeps an event loop running in this thread."""
    with without_tracking(), helpdesk() as job:
        assert "awaiting_labels" in beatblind("gate", "directive=new.md", *job).stdout


def test_a_page_is_labelled_by_keyboard_across_a_reload_and_ends_the_look(awaiting, page):
    def answer(rows):
        for _ in range(rows):
            press(page, str(1 + TEAMS.index(team_of(page.inner_text("#turns")))))

    page.goto(Path("run/labels.html").resolve().as_uri())
    answer(15)
    shown = page.inner_text("#turns")
    press(page, "?")
    page.reload()
    assert page.inner_text("#count") == "16 of 30"
    press(page, "Backspace")
    assert page.inner_text("#turns") == shown
    assert page.evaluate("document.querySelector('progress').position") == 0.5
    answer(15)
    file = saved(page, "Enter")
    with without_tracking():
        said = beatblind("label", "run", str(file)).stdout
    assert "Accuracy +50.0 points" in said and "Promoted as desk v1" in said


def test_every_turn_and_field_is_shown_as_text(page):
    roles = {"user": MARKUP, "assistant": "مرحبا", "tool": "=1+1"}
    chat = [{"role": role, "content": text} for role, text in roles.items()]
    questions = [question(number, chat, MARKUP, "x" * 20_000, order="A-7") for number in range(5)]
    made = sheet(questions, kind="open")
    show(page, made)
    texts = page.locator(".text").all_text_contents()
    assert texts == ["A-7", *roles.values(), MARKUP, "x" * 20_000]
    assert page.locator("img").count() == 0
    press(page, "ArrowLeft", "t", "ArrowRight", "?")
    answers = read_filled(saved(page), [made]).answers
    assert list(answers.values()) == ["left", "tie", "right", "?"]


def test_one_of_77_classes_is_given_by_a_key_or_found_by_typing(page):
    classes = ("card_lost", "card_lost_abroad", *(f"topic_{number}" for number in range(75)))
    questions = [question(number, "Help", "topic_3", "topic_9") for number in range(4)]
    made = sheet(questions, normalizer="label", classes=classes)
    show(page, made)
    press(page, "2", *"lost", "ArrowDown", "Enter", *"topic 7", "Enter")
    press(page, *"zz", "Enter", "Backspace", "Backspace", "Backspace", *"card lost", "Enter")
    answers = read_filled(saved(page), [made]).answers
    assert list(answers.values()) == ["topic_9", "card_lost_abroad", "topic_7", "card_lost"]


def test_typing_a_number_never_picks_a_given_answer(page):
    made = sheet(
        [question(number, "Sum?", "12", "15") for number in range(3)], normalizer="numeric"
    )
    show(page, made)
    press(page, *"17", "Enter", "s", *"-2.50", "Enter")
    assert list(read_filled(saved(page), [made]).answers.values()) == ["17", "15", "-2.5"]


def test_a_studys_reviewer_grades_and_notes_on_the_same_page(page):
    output = Output("model", "baseline", "task", "family", 0, "Why?", "Because.", 1.0)
    made = review_sheet("Review A", dict.fromkeys(("A-B", "A-C", "A-D"), output), further={})
    show(page, made)
    press(page, "p", "n", *"=too far", "Enter", "f", *"0.5", "Enter")
    judgments = judgments_in(read_filled(saved(page), [made], whole=True))
    assert list(judgments.values()) == [Judgment(1), Judgment(0, "=too far"), Judgment(0.5)]
