"""Testing an endpoint."""
