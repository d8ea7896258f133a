"""Judges, which grade the chosen attempt against the key."""
