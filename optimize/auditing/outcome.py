"""What an audit can find."""

from optimize.gate.claims.no_worse import Outcome

__all__ = ["Outcome"]
