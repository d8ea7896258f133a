"""Whole jobs, from a validated config to a finished journal."""
