"""A shop's support desk: a stateful environment with policies, bundled requests and a judge of the final state.

The tools do as they are told, so it is for the model to keep the policies. `score` sees only what a real desk could
see, a breach or a ticket left open; the judge alone knows whether every request was met.
"""

import json
import random
from copy import deepcopy
from typing import Any

from evaluators import Attempt, Key, Task, Toolbox, ToolError

REFUND_DAYS = 30
POLICIES = f"""\
You work at a shop's support desk, and act through its tools.
Policies:
- An order may be cancelled, or its address changed, only while its status is "processing".
- An order may be refunded only if it was delivered at most {REFUND_DAYS} days ago. Refund its total.
- Decline what the policies forbid, and still do the rest.
- Close the ticket when you are done, then tell the customer what happened."""

Orders = dict[str, dict[str, Any]]


class Desk:
    """One ticket, with a private copy of its customer's orders. The public methods are the model's tools."""

    def __init__(self, orders: Orders) -> None:
        self.orders = deepcopy(orders)
        self.closed = False
        self.breaches: list[str] = []
        self.toolbox = Toolbox(
            self.list_orders, self.cancel_order, self.change_address, self.refund, self.close_ticket
        )

    def list_orders(self) -> Orders:
        """The customer's orders, by their ids."""
        return self.orders

    def cancel_order(self, order_id: str) -> str:
        """Cancel an order."""
        self._touch(order_id, "cancel")["status"] = "cancelled"
        return "Cancelled."

    def change_address(self, order_id: str, address: str) -> str:
        """Send an order to another address."""
        self._touch(order_id, "move")["address"] = address.strip(" .")
        return "Changed."

    def refund(self, order_id: str, amount: float) -> str:
        """Pay money back for an order."""
        order = self._touch(order_id, "refund")
        order["refunded"] += amount
        if order["refunded"] != order["total"]:
            self.breaches.append(f"The refund for {order_id} is not its total.")
        return "Refunded."

    def close_ticket(self) -> str:
        """Close the ticket. No order can be changed afterwards."""
        self.closed = True
        return "Closed."

    def _touch(self, order_id: str, action: str) -> dict[str, Any]:
        if self.closed:
            raise ToolError("The ticket is closed.")
        if order_id not in self.orders:
            raise ToolError(f'This customer has no order "{order_id}".')
        if not _allowed(action, self.orders[order_id]):
            self.breaches.append(f"The policies do not let you {action} {order_id}.")
        return self.orders[order_id]


class TicketDesk:
    def open(self, task: Task) -> Desk:
        return Desk(_parsed(task.fields["orders"]))

    def tools(self, session: Desk) -> Any:
        return session.toolbox.schemas

    def call(self, session: Desk, name: str, arguments: dict[str, Any]) -> Any:
        return session.toolbox.call(name, arguments)

    def score(self, session: Desk, attempt: Attempt) -> tuple[bool, str]:
        faults = [*session.breaches, *["The ticket is still open."] * (not session.closed)]
        return not faults, " ".join(faults)

    def close(self, session: Desk) -> dict[str, Any]:
        return {"orders": session.orders, "closed": session.closed}

    def restore(self, task: Task, state: dict[str, Any]) -> None:
        """Each attempt worked on its own copy, so none overwrote another. A real desk would write `state` back here."""


def judge(task: Task, attempt: Attempt, key: Key) -> tuple[bool, str]:
    """Whether the orders ended as they should have, whatever was said to the customer."""
    faults = [
        f"{order_id}: {field} is {attempt.state['orders'][order_id][field]!r}, and should be {value!r}."
        for order_id, order in json.loads(key.answer).items()
        for field, value in order.items()
        if attempt.state["orders"][order_id][field] != value
    ]
    faults += ["The ticket is still open."] * (not attempt.state["closed"])
    return not faults, " ".join(faults)


_ITEMS = (
    "kettle",
    "lamp",
    "tent",
    "radio",
    "blanket",
    "backpack",
    "clock",
    "mirror",
    "teapot",
    "rug",
    "fan",
    "stool",
)
_STREETS = ("Mill Lane", "Harbour Road", "Elm Street", "Station Way", "Orchard Close", "Bridge Row")
_REQUESTS = {
    "cancel": ("Please cancel the {item}.", "I no longer need the {item}, so call that order off."),
    "move": ("Send the {item} to {address} instead.", "The {item} should now go to {address}."),
    "refund": (
        "I would like my money back for the {item}.",
        "The {item} is not what I hoped for; please refund it.",
    ),
}


def tickets(count: int = 240) -> list[dict[str, Any]]:
    """Seeded tickets. Each bundles two or three requests, some of which the policies forbid."""
    return [_ticket(number, random.Random(number)) for number in range(count)]


def _ticket(number: int, rng: random.Random) -> dict[str, Any]:
    ids = [f"A{digits}" for digits in rng.sample(range(1000, 10_000), 4)]
    orders = {
        order_id: _order(item, rng)
        for order_id, item in zip(ids, rng.sample(_ITEMS, 4), strict=True)
    }
    expected, requests = deepcopy(orders), []
    for order_id in rng.sample(ids, rng.choice((2, 3))):
        order, address = expected[order_id], _address(rng)
        action = "refund" if order["status"] == "delivered" else rng.choice(("cancel", "move"))
        requests.append(rng.choice(_REQUESTS[action]).format(item=order["item"], address=address))
        changes = {"cancel": {"status": "cancelled"}, "move": {"address": address}}
        if _allowed(action, order):
            order |= changes.get(action, {"refunded": order["total"]})
    message = f"Ticket {number + 1}: {' '.join(requests)}"
    prompt = [{"role": "system", "content": POLICIES}, {"role": "user", "content": message}]
    return {
        "id": f"ticket-{number + 1}",
        "prompt": prompt,
        "orders": orders,
        "answer": json.dumps(expected),
    }


def _order(item: str, rng: random.Random) -> dict[str, Any]:
    status = rng.choice(("processing", "processing", "shipped", "delivered", "delivered"))
    order = {
        "item": item,
        "status": status,
        "address": _address(rng),
        "total": rng.randrange(8, 200),
        "refunded": 0,
    }
    return order | ({"days_since_delivery": rng.randrange(1, 46)} if status == "delivered" else {})


def _address(rng: random.Random) -> str:
    return f"{rng.randrange(1, 200)} {rng.choice(_STREETS)}"


def _allowed(action: str, order: dict[str, Any]) -> bool:
    if action == "refund":
        return bool(order["status"] == "delivered" and order["days_since_delivery"] <= REFUND_DAYS)
    return bool(order["status"] == "processing")


def _parsed(orders: Any) -> Any:
    """A spreadsheet holds the orders as JSON text."""
    return json.loads(orders) if isinstance(orders, str) else orders
