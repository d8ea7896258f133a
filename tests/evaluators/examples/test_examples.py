import json
import re

import pytest

from evaluators import ToolError
from evaluators.examples.calculator import calculate
from evaluators.examples.ticket_desk import Desk, tickets
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer, completion


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        (" (12.5 + 3) * -4", "-62"),
        ("2^10 + 1", "1025"),
        ("3 ** 40", "12157665459056928801"),
        ("1 / 3", "0.333333333333333"),
        ("max(7 // 2, 7 % 2) + sqrt(16) + 4 ** 0.5", "9"),
        ("round_trip", None),
        ("'ab' * 3", None),
        ("(1).real", None),
        ("print(1)", None),
        ("1,000 + 1", None),
        ("1 / 0", None),
        ("9 ** 9 ** 9", None),
        ("1e999", None),
        ("(-8) ** 0.5", None),
        ("(" * 240 + "1" + ")" * 240, None),
        ("", None),
    ],
)
def test_the_calculator_works_out_arithmetic_and_turns_down_all_else(expression, value):
    if value is None:
        with pytest.raises(ToolError):
            calculate(expression)
    else:
        assert calculate(expression) == value


def test_the_desk_does_as_it_is_told_and_notes_a_breach():
    orders = {"A1": {"status": "delivered", "days_since_delivery": 31, "total": 5, "refunded": 0}}
    desk = Desk(orders)
    desk.refund("A1", 5)
    assert (desk.orders["A1"]["refunded"], orders["A1"]["refunded"]) == (5, 0)
    assert desk.breaches == ["The policies do not let you refund A1."]
    with pytest.raises(ToolError, match="no order"):
        desk.cancel_order("A2")


def clerk(body):
    """A scripted model that reads the ticket and the orders.

    Without the skill, it only closes the ticket.
    """
    messages = body["messages"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if "tools" not in body or len(results) > 1:
        return "All done."
    calls = [("list_orders", {})]
    if results:
        calls = []
        requests = re.findall(r"[^.]+\.", messages[1]["content"].partition(": ")[2])
        for request in requests if "cover-subtasks" in messages[0]["content"] else []:
            orders = json.loads(results[0]).items()
            order_id, order = next(
                order for order in orders if re.search(rf"\b{order[1]['item']}\b", request)
            )
            if "money" in request or "refund" in request:
                calls += [("refund", {"order_id": order_id, "amount": order["total"]})] * (
                    order["days_since_delivery"] <= 30
                )
            elif order["status"] == "processing":
                to = re.search(r"to (\d+ \w+ \w+)", request)
                calls.append(
                    ("change_address", {"order_id": order_id, "address": to[1]})
                    if to
                    else ("cancel_order", {"order_id": order_id})
                )
        calls.append(("close_ticket", {}))
    listed = [
        {"function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in calls
    ]
    return completion(None, tool_calls=listed)


def test_the_ticket_desk_runs_with_one_command_and_its_judge_grades_the_final_state(mlruns):
    with ScriptedServer(clerk) as server:
        done = beatblind(
            *(
                "gate",
                "preset=ticket_desk",
                "directive=starter:skills",
                "data.split=[0,0,16]",
                "out=run",
            ),
            *("model=openai", f"model.base_url={server.url}", "model.name=clerk"),
        )
    assert "Verdict: promoted" in done.stdout, done.stderr
    assert re.search(r"the new text +100\.0%", done.stdout)
    assert "4 turns in each attempt" in done.stdout
    assert "same story" not in done.stdout


def test_tickets_mix_requests_that_are_allowed_with_some_that_are_not():
    changed = [
        sum(order != row["orders"][key] for key, order in json.loads(row["answer"]).items())
        for row in tickets()
    ]
    assert set(changed) == {0, 1, 2, 3}
