"""The one hash behind task identities, cache keys and looks.

Stored files depend on it, so it never changes.
"""

import hashlib
import json


def digest(*parts: object) -> str:
    """128 bits of SHA-256 over the canonical JSON of `parts`, in hex."""
    canonical = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]
