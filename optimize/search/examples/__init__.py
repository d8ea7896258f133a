"""Choosing worked examples from the train tasks, with no reflector."""
