"""Worked examples that ship with the package. Their data is invented."""
