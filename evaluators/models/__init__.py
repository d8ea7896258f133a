"""Calling models: the HTTP client, the embedded model, the reply cache and the meter."""
