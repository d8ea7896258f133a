"""Comparing strategies and directives, with the test sealed."""
