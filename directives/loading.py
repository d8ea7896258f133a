"""Loading a promoted directive, from a folder or from the Prompt Registry."""

import os
import re
import warnings

from directives.directive import Directive
from directives.registry import REGISTRY_SCHEME, RegistryError, load_registered
from directives.store import NotPromotedError, Store


def load(
    name: str,
    version: int | None = None,
    *,
    root: str | os.PathLike[str] | None = None,
    default: str | Directive | None = None,
) -> Directive:
    """Load the promoted directive called `name`, or one pinned `version` of it.

    Texts come back byte for byte.

    `name` may be a URI in the MLflow Prompt Registry, such as `prompts:/router@promoted`. `default`
    stands in while there is no such directive, or the registry cannot be reached. A string is a
    system text.
    """
    try:
        if name.startswith(REGISTRY_SCHEME):
            return load_registered(name, version)
        return Store(root).load(name, version)
    except (NotPromotedError, RegistryError) as error:
        if default is None:
            raise
        # Before the first promotion the default is expected.
        # A lost pin or a silent registry is not.
        if version is not None or isinstance(error, RegistryError):
            warnings.warn(f"{error} The default is used instead.", stacklevel=2)
        bare = re.split("[@/]", name.removeprefix(REGISTRY_SCHEME))[0]
        return Directive(bare, {"system": default}) if isinstance(default, str) else default
