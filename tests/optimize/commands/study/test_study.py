"""A study's outcomes, from the command, against a server on loopback."""

import csv
import shutil
from pathlib import Path

import pytest

from evaluators.measure.statistics import bootstrap
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.scripted import ScriptedServer, completion, error
from tests.support.studies import (
    FOLDER,
    amend,
    case_of,
    freeze,
    helps,
    is_steered,
    looks,
    run,
    stored,
    study,
    write_tasks,
)


@pytest.fixture(autouse=True)
def untracked(request):
    if "mlruns" in request.fixturenames:
        yield
    else:
        with without_tracking():
            yield


def cases(server):
    return [case for sent in server.requests if (case := case_of(sent.body)) is not None]


def test_a_real_lift_is_proven_logged_and_never_promoted(mlruns):
    with ScriptedServer(helps) as server:
        result = study(server)
        asked = len(server.requests)
        assert run()["conditions"] == result["conditions"] and len(server.requests) == asked
    assert (result["outcome"], result["partial"], result["look"], looks()) == (
        "proven",
        False,
        1,
        1,
    )
    assert result["spend"]["calls"] == asked == 121
    assert [path.name for path in Path("promoted").glob("*/")] == ["_ledger"]
    client = open_client()
    parent, child = sorted(
        client.search_runs([client.get_run(result["mlflow_run_id"]).info.experiment_id]),
        key=lambda logged: "lift" in logged.data.metrics,
    )
    assert (parent.data.tags["verdict"], parent.info.status, child.data.metrics["lift"]) == (
        "proven",
        "FINISHED",
        1,
    )


def test_a_study_keeps_its_texts_out_of_the_ledger():
    with ScriptedServer(helps) as server:
        assert study(server)["outcome"] == "proven"
    (look,) = Path("promoted/_ledger/desk").glob("look-*")
    assert not any(text in look.read_text() for text in ("Be new", "Be old"))


def test_sixty_tasks_in_twelve_families_are_resampled_as_twelve():
    with ScriptedServer(lambda body: helps(body) if (case_of(body) or 0) < 20 else "-1") as server:
        result = study(server)
    (condition,) = result["conditions"]
    assert (condition["gate"]["n"], condition["families"]) == (60, 12)
    assert (
        condition["ci"]
        == list(bootstrap([1] * 4 + [0] * 8).ci)
        != list(bootstrap([1] * 20 + [0] * 40).ci)
    )
    assert (
        result["outcome"] == "not_proven"
    )  # twenty wins and no loss would pass, were they independent
    assert "and one under 36 points never" in result["stdout"]


def test_a_lift_below_the_minimum_is_not_proven_and_can_set_the_exit_status():
    with ScriptedServer(lambda body: helps(body) if (case_of(body) or 0) % 5 else "-1") as server:
        assert "below gate.min_lift=0.9" in study(server, "gate.min_lift=0.9")["reason"]
        assert beatblind("study", "run", FOLDER, "gate.require=true").returncode == 3


def test_a_lift_on_only_one_of_two_models_is_refused():
    with ScriptedServer(lambda body: helps(body) if body["model"] == "a" else "0") as server:
        result = study(server, "study.models=[a,b]")
    assert [(condition["model"], condition["lift"]) for condition in result["conditions"]] == [
        ("a", 1),
        ("b", 0),
    ]
    assert (
        result["outcome"] == "not_proven" and result["reason"].startswith("On b: ") and looks() == 1
    )


def test_a_winner_that_flips_between_budgets_is_flagged():
    def script(body):
        return str(case_of(body) if is_steered(body) == (body["max_tokens"] == 500) else -1)

    write_tasks(each=1)
    with ScriptedServer(script) as server:
        result = study(server, "study.budgets=[50,500]", "study.budget_of=model.max_tokens")
    assert [condition["lift"] for condition in result["conditions"]] == [-1, 1]
    assert result["outcome"] == "not_proven"
    assert (
        "leads at model.max_tokens=500 (+1.000) and trails at model.max_tokens=50"
        in result["flips"][0]
    )
    assert "the winner flips" in result["stdout"]


def test_the_arms_take_turns_going_first_each_in_a_conversation_of_its_own():
    write_tasks(each=1)
    with ScriptedServer(helps) as server:
        study(server, "concurrency=1")
    bodies = [sent.body for sent in server.requests[1:]]
    first = {case_of(body): is_steered(body) for body in reversed(bodies)}
    assert sum(first.values()) == 6 and len(first) == 12
    assert {tuple(message["role"] for message in body["messages"]) for body in bodies} == {
        ("system", "user")
    }


def test_failures_are_reported_and_never_replaced():
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 7},
    }
    faults = {
        0: completion("0", finish_reason="length"),
        1: completion(None, refusal="No."),
        2: error(503, "down"),
    }

    def script(body):
        return faults.get(
            case_of(body) if is_steered(body) else None, completion(helps(body), usage=usage)
        )

    with ScriptedServer(script) as server:
        result = study(server)
        run()
    tally = result["arms"]["study"]["directive on worker"]
    assert tally == {
        "rollouts": 59,
        "attempts": {"ok": 57, "cut_off": 1, "refused": 1},
        "outages": 1,
        "lost": 1,
    }
    assert [cases(server).count(case) for case in faults] == [2, 2, 2]
    assert result["spend"]["cached_tokens"] == 7 * (result["spend"]["calls"] - 2)
    assert "cached input" in result["stdout"]


def test_a_cap_stops_it_as_partial_and_an_amended_cap_goes_on_with_the_same_look():
    with ScriptedServer(helps) as server:
        result = study(server, "budget.calls=40")
        assert (result["outcome"], result["partial"], len(server.requests)) == (
            "inconclusive",
            True,
            40,
        )
        assert "budget.calls=40 ran out" in result["reason"]
        assert (
            "budget.calls was 40 and is now 200"
            in beatblind("study", "run", FOLDER, "budget.calls=200").stderr
        )
        amend("budget.calls=200")
        result = run()
    assert (result["outcome"], result["look"], looks(), len(cases(server))) == ("proven", 1, 1, 120)
    assert result["amendments"][0]["seen"] == "partial"


def test_an_interrupted_study_reports_itself_as_partial_and_resumes():
    broken = [True]

    def script(body):
        return error(401, "bad key") if broken and len(server.requests) > 30 else helps(body)

    with ScriptedServer(script) as server:
        freeze(server)
        stopped = beatblind("study", "run", FOLDER)
        assert stopped.returncode and "these figures are partial" in stopped.stdout
        assert (
            stored("result.json")["partial"] and stored("result.json")["outcome"] == "inconclusive"
        )
        assert "these figures are partial" in beatblind("study", "show", FOLDER).stdout
        assert "no finished study" in beatblind("study", "review", "export", FOLDER).stderr
        broken.clear()
        assert (run()["outcome"], looks()) == ("proven", 1)


def test_a_review_shows_whole_tasks_and_outlasts_later_work_on_the_text():
    turns = '[{"role": "system", "content": "Hello."}, {"role": "user", "content": "Case %d?"}]'
    write_tasks(each=1, chat=lambda case: turns % case)
    with ScriptedServer(helps) as server:
        study(server, "data.prompt=chat")
    Path("new.md").unlink()
    assert beatblind("study", "review", "export", FOLDER).returncode == 0
    with Path(FOLDER, "review/sheets/reviewer-A.csv").open(
        encoding="utf-8-sig", newline=""
    ) as sheet:
        shown = [(row["prompt"], row["expected"], row["output"]) for row in csv.DictReader(sheet)]
    assert len(shown) == 24 and ("[system] Hello.\n[user] Case 7?", "7", "7") in shown
    write_tasks(each=1, chat=lambda case: turns % (case + 1))
    assert (
        "has changed since the study ran" in beatblind("study", "review", "export", FOLDER).stderr
    )


def test_a_review_shows_the_columns_that_the_prompts_show():
    write_tasks(each=1, policy=lambda case: f"Policy {case}", secret=lambda case: "A hidden column")
    Path("base.md").write_text("Be old. {{policy}}")
    Path("new.md").write_text("Be new. {{policy}}")
    with ScriptedServer(helps) as server:
        study(server)
    assert beatblind("study", "review", "export", FOLDER).returncode == 0
    for name in ("reviewer-A.csv", "reviewer-A.html"):
        shown = Path(FOLDER, "review/sheets", name).read_text(encoding="utf-8")
        assert "Policy 7" in shown and "A hidden column" not in shown


def test_each_model_inherits_from_model_and_not_from_the_first():
    write_tasks(each=1)
    with ScriptedServer(helps) as server:
        keys = (
            "name=desk",
            "directive=new.md",
            "data.path=tasks.csv",
            "judge=numeric",
            f"model.base_url={server.url}",
        )
        Path("new.md").write_text("Be new.")
        assert (
            beatblind(
                "study", "freeze", *keys, "study.models=[{name:a,temperature:0.9},b]"
            ).returncode
            == 0
        )
        assert run()["outcome"] == "proven"
    assert {(sent.body["model"], sent.body["temperature"]) for sent in server.requests} == {
        ("a", 0.9),
        ("b", 0.7),
    }


def test_tasks_cannot_be_chosen_once_results_exist_and_earlier_looks_are_told():
    write_tasks(families=30, each=1)
    with ScriptedServer(
        lambda body: str(case_of(body) if is_steered(body) == ((case_of(body) or 0) < 15) else -1)
    ) as server:
        assert study(server)["outcome"] == "not_proven"
        losers = f"study.exclude=[{','.join(f'c{case}' for case in range(15, 30))}]"
        assert "drops 15" in beatblind("study", "amend", FOLDER, "reason=outliers", losers).stderr
        freeze(server, "name=other", losers)
        assert run(folder="studies/other")["other_looks"] == {"desk": 1}
    assert (
        "not fresh. Other looks at them: 1 under desk"
        in beatblind("study", "show", "studies/other").stdout
    )


def test_a_cap_covers_all_the_amendments_of_a_study():
    with ScriptedServer(helps) as server:
        study(server, "budget.calls=50")
        amend("gate.min_lift=0.1")
        result = run()
    assert (len(server.requests), result["partial"], result["spend_before"]["calls"]) == (
        50,
        True,
        50,
    )


def test_a_pilot_that_outages_stopped_can_be_run_again():
    write_tasks(families=14, each=1)
    down = [True]
    with ScriptedServer(
        lambda body: error(503, "down") if down and is_steered(body) else helps(body)
    ) as server:
        assert study(server, "study.pilot.families=2")["partial"]
        down.clear()
        assert run()["outcome"] == "proven"


def test_a_text_that_never_reached_a_model_proves_no_rule():
    write_tasks(each=1, steer=lambda case: "quiet")
    with ScriptedServer(helps) as server:
        result = study(
            server, "study.rule=steers", "surface=refine", "check=regex", "check.pattern=1"
        )
    assert result["outcome"] == "inconclusive" and "never reached a model" in result["reason"]


def test_a_finished_look_cannot_be_drawn_again():
    write_tasks(each=1)
    lucky = []
    with ScriptedServer(lambda body: helps(body) if lucky else "0") as server:
        assert study(server)["outcome"] == "not_proven"
        lucky.append(True)
        for folder in ("studies", "mlruns"):
            shutil.rmtree(folder)
        assert study(server)["outcome"] == "not_proven"


def test_the_version_in_use_is_a_control_as_in_the_gate():
    write_tasks(each=1)
    with ScriptedServer(helps) as server:
        model = (
            f"model.base_url={server.url}",
            "model.name=worker",
            "judge=numeric",
            "data.split=[0,0,1]",
        )
        Path("weak.md").write_text("Be weak.")
        freeze(server, "directive=weak.md", "out=early")
        beatblind(
            "gate", "name=desk", "base=base.md", "directive=new.md", "data.path=tasks.csv", *model
        )
        assert (
            "the version in use was None and is now v1" in beatblind("study", "run", "early").stderr
        )
        assert (
            study(server)["outcome"] == "proven"
        )  # it is the version in use, and need not beat itself
        shutil.rmtree("studies")
        Path("new.md").write_text("Be new!")
        result = study(server)
        assert (result["outcome"], result["look"]) == (
            "not_proven",
            3,
        ) and "what is in use" in result["reason"]
        amend("current=weak.md")
        assert run()["outcome"] == "not_proven"


def test_too_few_families_make_a_pilot_whose_tasks_no_later_study_can_use():
    write_tasks(families=8)
    with ScriptedServer(helps) as server:
        assert "This is a pilot" in freeze(server).stdout
        result = run()
        assert (result["outcome"], result["is_pilot"], result["pilot"][0]["lift"]) == (
            "inconclusive",
            True,
            1,
        )
        assert "8 families are too few" in result["reason"] and not looks()
        write_tasks(families=14)
        assert (
            "6 fresh families, and needs 12"
            in beatblind("study", "amend", FOLDER, "reason=more").stderr
        )
        write_tasks(families=20)
        amend()
    manifest = stored("manifest-2.json")
    assert sorted(manifest["excluded"]) == sorted(f"c{case}" for case in range(40))
    assert len(manifest["tasks"]) == 60


def test_a_pilot_or_a_bench_that_never_got_a_reply_spoils_no_task():
    write_tasks(families=8)
    with ScriptedServer(lambda body: error(401, "bad key")) as server:
        freeze(server)
        assert "bad key" in beatblind("study", "run", FOLDER).stderr
        assert (
            "bad key"
            in beatblind(
                "bench", "data.path=tasks.csv", f"model.base_url={server.url}", "model.name=a"
            ).stderr
        )
    assert not list(Path("promoted").rglob("used-*"))


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("study.pilot.min_lift=0.9", "the lift of +0.500 is below study.pilot.min_lift=0.9"),
        (
            "study.pilot.max_baseline=0.3",
            "the control's 0.500 is above study.pilot.max_baseline=0.3",
        ),
        ("study.pilot.max_failures=0.1", "50% of an arm failed"),
        ("study.pilot.budget.calls=5", "study.pilot.budget.calls=5 ran out"),
        ("budget.calls=56", "the projected 48 calls and 720 tokens do not fit"),
    ],
)
def test_a_pilot_does_not_escalate_unless_its_conditions_hold_and_the_cost_fits(setting, said):
    write_tasks(families=14, each=2)
    with ScriptedServer(
        lambda body: str(case_of(body)) if is_steered(body) or (case_of(body) or 0) % 2 else ""
    ) as server:
        result = study(server, "study.pilot.families=2", setting)
    assert result["outcome"] == "inconclusive" and said in result["reason"] and not looks()
    assert {f"c{case}" for case in cases(server)} <= {
        task["id"] for task in stored("manifest-1.json")["pilot"]
    }


def test_a_pilot_that_holds_escalates_and_its_tasks_are_not_in_the_result():
    write_tasks(families=14, each=2)
    with ScriptedServer(helps) as server:
        pilot = ("study.pilot.families=2", "study.pilot.min_lift=0.5", "study.pilot.budget.calls=9")
        assert study(server, *pilot, "budget.calls=30")["partial"]
        amend("budget.calls=60")
        result = run()
    assert (
        result["outcome"],
        result["pilot"][0]["families"],
        result["conditions"][0]["families"],
    ) == ("proven", 2, 12)
    assert len(cases(server)) == 56


def test_fewer_tokens_on_tasks_that_both_arms_pass_are_proven():
    def script(body):
        return completion(str(case_of(body)), usage=(10, 5 if is_steered(body) else 50))

    with ScriptedServer(script) as server:
        result = study(server, "study.rule=[tokens,turns]", "study.min_reduction=0.5")
    rules = result["conditions"][0]["rules"]
    assert (rules["tokens"]["outcome"], rules["tokens"]["median_reduction"]) == ("proven", 0.75)
    assert (rules["tokens"]["pairs"], rules["tokens"]["p"]) == (60, pytest.approx(0.5**12))
    assert rules["turns"]["outcome"] == result["outcome"] == "not_proven"


@pytest.mark.parametrize(
    ("faulted", "outcome", "said"),
    [
        ({0, 3}, "proven", "in all 4 scenarios"),
        ({0}, "not_proven", "did not fire where it must (c3)"),
        ({0, 1, 3}, "not_proven", "fired where it must not (c1)"),
    ],
)
def test_one_steer_out_of_place_fails_the_scenarios(faulted, outcome, said):
    def script(body):
        return (
            ("Look again." if case_of(body) in faulted else "No change.")
            if body["model"] == "analyst"
            else "1"
        )

    write_tasks(each=1, steer=lambda case: {0: "fire", 1: "Quiet", 2: "no", 3: "YES"}.get(case, ""))
    with ScriptedServer(script) as server:
        result = study(
            server, "study.rule=steers", "surface=analyst", "k=2", "analyst.name=analyst"
        )
    assert result["outcome"] == outcome and said in result["reason"]
    assert result["spend"]["by_role"]["analyst"]["calls"] == 13
