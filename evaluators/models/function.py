"""A user's own client in place of HTTP.

It takes a chat request's fields, and its errors are read as an endpoint's.
"""

import asyncio
import inspect
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from directives.credentials import require_variables, secret_variables, with_variables
from directives.errors import InputError
from directives.wire.call import as_object
from evaluators.models.backend import EndpointError, TransientError
from evaluators.models.config import ModelConfig
from evaluators.models.scrubber import Scrubber
from evaluators.models.transport import Response
from evaluators.scoring.functions import Lane, describe, load_object

# Each client has its own classes for these, and only their names are alike.
_BROKEN_CONNECTION = ("Timeout", "Connection")


class FunctionTransport:
    has_key = False

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.place = f'Model "{config.name}" through {config.address}'
        self._variables = require_variables(config.params, self.place)
        self.scrubber = Scrubber(*secret_variables().values(), *self._variables.values())
        given = config.function
        if isinstance(given, str) and given.startswith("<"):
            raise InputError(
                f"{self.place} cannot be found from here. "
                'Pass {"function": <it>} as model= or analyst=.'
            )
        self._function = load_object(given, "model.function") if isinstance(given, str) else given
        try:
            inspect.signature(self._function).bind(
                messages=[], model="", max_tokens=1, **config.request_params
            )
        except TypeError as error:
            raise InputError(
                f"{self.place} must be a function of (messages, **settings): {error}."
            ) from error

    async def post(self, path: str, fields: Mapping[str, Any], deadline: float) -> Response:
        fields = with_variables(fields, self.config.params, self._variables)
        call = partial(self._function, **deepcopy(fields))
        lane = Lane()
        try:
            async with asyncio.timeout_at(deadline):
                answer = await (call() if inspect.iscoroutinefunction(call) else lane.run(call, ()))
                answer = await answer if inspect.isawaitable(answer) else answer
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a client may raise anything
            failure = error
        else:
            return Response(200, {}, self._as_completion(answer), "")
        finally:
            lane.stop()
        return self._as_response(failure)

    async def close(self) -> None:
        """The client is the user's own."""

    def _as_completion(self, answer: Any) -> dict[str, Any]:
        if answer is not None and hasattr(answer, "model_dump"):
            answer = answer.model_dump(mode="json")
        if isinstance(answer, str):
            answer = {"content": answer}
        if isinstance(answer, dict) and "choices" in answer:
            return answer
        if isinstance(answer, dict) and isinstance(answer.get("content"), str):
            return {"choices": [{"message": answer}], "usage": answer.get("usage")}
        raise EndpointError(
            f"{self.place} returned {self.scrubber.quote(repr(answer))}. "
            "Return the reply's text, a dict with its "
            '"content" and "usage", or a chat completion in OpenAI\'s form.'
        )

    def _as_response(self, error: BaseException) -> Response:
        said = self.scrubber.quote(describe(error))
        # Before the status, because LiteLLM gives a timeout one, and the work may have been done.
        if any(
            word in kind.__name__ for kind in type(error).__mro__ for word in _BROKEN_CONNECTION
        ):
            raise TransientError(
                f"{self.place} timed out or broke off ({said}).", maybe_billed=True
            )
        response = getattr(error, "response", None)
        about = as_object(as_object(response).get("ResponseMetadata"))  # boto3's
        status = getattr(error, "status_code", None) or getattr(
            response, "status_code", about.get("HTTPStatusCode")
        )
        if not isinstance(status, int):
            raise EndpointError(f"{self.place} raised {said}. Fix it and run again.")
        return Response(
            status, getattr(response, "headers", {}), {"error": {"message": str(error)}}, ""
        )
