"""Strategies for research agents."""
