"""What a look or an audit sets out to show: `better`, `cheaper` or `no_worse`."""

from optimize.gate.claims.better import Better
from optimize.gate.claims.cheaper import Cheaper
from optimize.gate.claims.claim import GateClaim
from optimize.state.events import Look

CLAIMS: dict[str, GateClaim] = {"better": Better(), "cheaper": Cheaper()}


def claim_of(look: Look) -> GateClaim:
    """A stored look tells its claim by whether it has a margin."""
    return CLAIMS["better" if look.margin is None else "cheaper"]
