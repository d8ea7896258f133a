"""Opens the link that `beatblind ui` prints in headless Chromium, and checks what a
person would see.

    python tests/benchmarks/mlflow_ui.py FOLDER SCREENSHOTS

FOLDER is where `beatblind optimize` ran. It needs `pip install playwright`, and chromium on the
PATH.
"""

import argparse
import json
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

from optimize.views.mlflow.figures import candidate_headline
from optimize.views.mlflow.saved_views import EVERYTHING, JOBS

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
LOCAL = ("http://127.0.0.1:", "file:", "data:", "blob:")
PATIENCE_MS = 60_000


@contextmanager
def printed_link(folder: Path, name: str) -> Iterator[str]:
    command = [Path(sys.executable).with_name("beatblind"), "ui"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.split()[1] for line in server.stdout if line.startswith(f"{name}: "))
        finally:
            server.send_signal(signal.SIGTERM)


def cell(page: Page, row: object, tag: str) -> Locator:
    return page.locator(f'.ag-row[row-index="{row}"] [col-id="tags.`{tag}`"]')


def open_view(page: Page, link: str, view: str) -> None:
    """The printed link opens the jobs after a sweep, and otherwise everything."""
    page.goto("about:blank")  # so that no row stays ticked
    page.goto(re.sub(f"=({JOBS}|{EVERYTHING})", f"={view}", link))


def check_table(page: Page, link: str, best: dict) -> None:
    open_view(page, link, EVERYTHING)
    expect(cell(page, 0, "verdict")).to_have_text(re.compile(r"\w"))
    row = page.locator(".ag-row", has_text=re.compile(rf"{best['id']} .*\(best\)")).first
    row.scroll_into_view_if_needed()  # in a sweep, later jobs are above the winner
    for tag in ("score", "n", "cost"):
        shown = cell(page, row.get_attribute("row-index"), tag)
        expect(shown).to_be_in_viewport(ratio=0.9)
        expect(shown).to_have_text(candidate_headline(best)[tag])


def check_comparison(page: Page, link: str, view: str, first: int) -> None:
    """Compares row `first` with the next."""
    open_view(page, link, view)
    scores = []
    for index in (first, first + 1):
        scores.append(float(cell(page, index, "score").inner_text()))
        page.locator(f'.ag-row[row-index="{index}"] input[type=checkbox]').first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_text("Visualizations", exact=True).click()  # folds the plot away
    texts = page.locator("tr", has_text="best." if view == JOBS else "text.").first
    expect(texts.locator("td")).to_have_count(2)
    expect(texts).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    # Names and values scroll apart, so the metric must be one of the first.
    metric = "best_heldout_score" if view == JOBS else "heldout_score"
    label = page.get_by_role("link", name=metric, exact=True)
    label.scroll_into_view_if_needed()
    # Names and values are in separate grids, so the values are read where the eye would find them.
    for column, score in zip(texts.locator("td").all(), scores, strict=True):
        point = [column.bounding_box()["x"] + 20, label.bounding_box()["y"] + 5]
        shown = page.evaluate("([x, y]) => document.elementFromPoint(x, y).innerText", point)
        assert abs(float(shown) - score) < 0.006, (shown, score)
    page.get_by_text("Parameters", exact=True).last.evaluate("title => title.scrollIntoView()")


def check_jobs(page: Page, link: str) -> None:
    open_view(page, link, JOBS)
    expect(cell(page, 0, "score")).to_have_text(re.compile(r"\d"))
    expect(page.locator(".ag-row", has_text="(best)")).to_have_count(0)


def check_traces(page: Page, link: str) -> None:
    page.goto(link.partition("/runs?")[0] + "/traces?workflowType=genai")
    page.add_locator_handler(
        page.get_by_role("button", name="Got it").first, lambda tip: tip.click()
    )
    page.get_by_text(re.compile(r" ago$")).first.click()
    expect(page.get_by_text("attempt 1").first).to_be_visible()


def check_report(page: Page, report: Path, reason: str) -> None:
    page.goto(report.absolute().as_uri())
    expect(page.get_by_text(reason)).to_be_visible()
    for width in (375, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        for chart in ("Every candidate", "Held-out lift of the leading candidates", "Lineage"):
            expect(page.get_by_label(chart)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("screenshots", type=Path)
    given = parser.parse_args()
    newest = max(
        given.folder.rglob("report.html"),
        key=lambda found: ("mlruns" not in found.parts, found.stat().st_mtime),
    )
    result = json.loads(newest.with_name("result.json").read_text())
    best = next(
        candidate for candidate in result["candidates"] if candidate["id"] == result["best"]["id"]
    )
    expect.set_options(timeout=PATIENCE_MS)
    with printed_link(given.folder, result["name"]) as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        # MLflow's assistant would have the server look for model servers of its own.
        page.route(
            lambda url: not url.startswith(LOCAL) or "/mlflow/assistant/" in url,
            lambda route: route.abort(),
        )
        # A sweep's own row is above those of its jobs.
        is_sweep = f"={JOBS}" in link
        checks = {
            "table": lambda: check_table(page, link, best),
            "comparison": lambda: check_comparison(page, link, EVERYTHING, 2 if is_sweep else 1),
            "report": lambda: check_report(page, newest, result["reason"]),
            "jobs": lambda: check_jobs(page, link),
            "job-comparison": lambda: check_comparison(page, link, JOBS, 1),
            "traces": lambda: check_traces(page, link),
        }
        if not is_sweep:
            del checks["job-comparison"]
        for name, check in checks.items():
            try:
                check()
            finally:
                page.screenshot(path=given.screenshots / f"{name}.png", full_page=name == "report")
            print(f"{name}: ok", flush=True)


if __name__ == "__main__":
    main()
