"""The wire formats of model APIs. Tests and production build their requests with this same code.

Everywhere else, messages, tools and replies are in OpenAI's chat format. Each module here
translates one API from and to that.
"""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from directives.wire import anthropic, chat, responses
from directives.wire.call import Call

Api = Literal["chat", "responses", "anthropic"]


class WireFormat(Protocol):
    PATH: str  # under base_url
    REPLY_NAME: str  # for messages
    HEADERS: dict[str, str]
    SDK_FIELDS: set[str]  # those that the maker's SDK takes as keywords

    def request(self, call: Call) -> dict[str, Any]:
        """The body of the request."""

    def as_completion(self, document: Mapping[str, Any]) -> Mapping[str, Any]:
        """The body of a response, as a chat completion. It has no choices if it holds no reply."""


FORMATS: dict[str, WireFormat] = {"chat": chat, "responses": responses, "anthropic": anthropic}


def as_keywords(body: Mapping[str, Any], api: str) -> dict[str, Any]:
    """A request's body as arguments for the SDK, which takes other fields in `extra_body`."""
    known = FORMATS[api].SDK_FIELDS
    keywords = {name: value for name, value in body.items() if name in known}
    if others := {name: value for name, value in body.items() if name not in known}:
        keywords["extra_body"] = others
    return keywords
