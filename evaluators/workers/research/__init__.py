"""Searching and reading dated documents."""
