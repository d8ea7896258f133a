"""Judges, the engine, controls and statistics."""
