"""`judge=tests`: the code in a reply must pass tests that the model never sees."""

from directives.errors import InputError
from evaluators.measure.judging.kind import Judge, JudgeKind, Setup
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.graders import GraderConfig
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.scoring.sandbox.python_tests import Suite, run_suite, suite_of
from evaluators.tasks.files.cells import unpacked
from evaluators.tasks.task import Key, Task, find_field

SETUP_COLUMNS = ("test_imports", "test_setup_code")  # as MBPP names them


def _build(setup: Setup) -> Judge:
    config = setup.config
    sandbox = Sandbox(config.sandbox, "judge.sandbox")
    for example in setup.examples:
        _hidden_tests(config, example.task, example.key, example.place)

    async def judge(task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        share = await run_suite(
            sandbox, _hidden_tests(config, task, key, f"Task {task.id}"), attempt.output
        )
        return Score(float(share.value == 1), share.feedback)

    return judge


def _hidden_tests(config: GraderConfig, task: Task, key: Key, place: str) -> Suite:
    suite = _suite(config, task, key, place)
    cells = [
        unpacked(find_field({**task.fields, **key.fields}, column)) for column in SETUP_COLUMNS
    ]
    setup = [
        str(line) for cell in cells if cell for line in (cell if isinstance(cell, list) else [cell])
    ]
    return (
        suite_of(task, [*setup, suite.tests], f"{place}: the code that sets the tests up")
        if setup
        else suite
    )


def _suite(config: GraderConfig, task: Task, key: Key, place: str) -> Suite:
    if config.tests:
        return suite_of(task, config.tests.text, "judge.tests")
    if config.column is None:
        return suite_of(
            task, unpacked(key.answer), f"{place}: the answer, which judge=tests runs as the tests,"
        )
    if (tests := find_field(key.fields, config.column)) is None:
        raise InputError(
            f'{place}: judge.column names "{config.column}", which is not hidden. '
            f"Add data.hidden={config.column}."
        )
    return suite_of(task, unpacked(tests), f'{place}: the column "{config.column}"')


TESTS = JudgeKind(
    "The code in the reply must pass hidden tests.",
    _build,
    settings={"tests": "", "column": "", "sandbox": ""},
    needs_answer=True,
)
