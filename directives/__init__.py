"""The text that steers a model. Nothing heavy is imported, so agents can load it at start-up."""

from directives.compose import compose_strategies
from directives.directive import Directive
from directives.errors import BeatblindError, InputError
from directives.loading import load

__all__ = ["BeatblindError", "Directive", "InputError", "compose_strategies", "load"]
