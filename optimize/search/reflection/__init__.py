"""Asking a model to rewrite a text, and reading its reply."""
