"""Following a page of the manual as its reader would, with only the model's address changed.

A block after "Save this as `name`:" is saved, any other `sh` or `python` block is run, and a `text`
block is an excerpt of what the block before it printed. This runs a page, and puts the nearest
printed line in place of each quoted one:

    python -m tests.support.guides docs/guides/classifier.md
"""

import difflib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.command import BEATBLIND, beatblind
from tests.support.guide_endpoint import GuideEndpoint
from tests.support.planted import serving

BLOCK = re.compile(
    r"(?:Save this as `([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE
)
EXIT_STATUS = re.compile(r"# exits (\d)")
# One needs the network, and the other serves until it is stopped.
NOT_RUN = ("pip install ", "beatblind ui")


@dataclass
class Step:
    """What one block printed, and the excerpt that the page shows."""

    printed: str
    shown: str = ""


def environment(url):
    """A reader's shell, with the virtual environment active and a git identity."""
    return {
        "PATH": f"{BEATBLIND.parent}{os.pathsep}{os.environ['PATH']}",
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "unused-by-the-endpoint",
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{
            f"GIT_{who}_{what}": "test"
            for who in ("AUTHOR", "COMMITTER")
            for what in ("NAME", "EMAIL")
        },
    }


def follow(page, url):
    steps = []
    for name, language, code in BLOCK.findall(page):
        if name:
            Path(name).write_text(code)
        elif language == "text":
            steps[-1].shown = code
        elif language == "sh":
            steps.append(Step(run_script(code, url)))
        else:
            assert language == "python", f"a {language} block would go untested"
            steps.append(Step(_output(_run(sys.executable, "-c", code), 0)))
    return steps


def run_script(script, url):
    """Each command must exit 0, or as a comment on its line says."""
    lines = [
        line for line in script.replace("\\\n", " ").splitlines() if not line.startswith(NOT_RUN)
    ]
    statuses = [int(said[1]) if (said := EXIT_STATUS.search(line)) else 0 for line in lines]
    return "".join(
        _output(run_line(line, url), status) for line, status in zip(lines, statuses, strict=True)
    )


def run_line(line, url):
    program, *words = shlex.split(line, comments=True)
    if program != "beatblind":
        return _run("bash", "-c", line)
    hosted = [word.removesuffix("=openai") for word in words if word.endswith("=openai")]
    if "preset=router" in words:
        hosted.append("model")
    assert hosted or words[0] in ("promoted", "label"), f"{line} would not call the local endpoint"
    return beatblind(*words, *(f"{role}.base_url={url}" for role in hosted))


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def _output(done, status):
    assert done.returncode == status, (
        f"{done.args} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    )
    return done.stdout


def _nearest(quoted, lines):
    """The first word tells a table's rows apart, whatever their figures."""
    alike = [line for line in lines if line.split()[:1] == quoted.split()[:1]]
    return difflib.get_close_matches(quoted, alike or lines, n=1, cutoff=0)[0]


def paste_afresh(path):
    page = path.read_text()
    with tempfile.TemporaryDirectory() as folder, serving(GuideEndpoint()) as url:
        os.chdir(folder)
        os.environ.update(environment(url))
        steps = follow(
            page.partition("\n## If ")[0], url
        )  # such a section is for a state that the page does not reach
    for step in steps:
        print(step.printed)
        lines = [line.rstrip() for line in step.printed.splitlines()]
        nearest = [_nearest(line, lines) for line in step.shown.splitlines()]
        if nearest:
            page = page.replace(step.shown, "\n".join(nearest) + "\n")
    path.write_text(page)


if __name__ == "__main__":
    for given in [Path(argument).resolve() for argument in sys.argv[1:]]:
        paste_afresh(given)
