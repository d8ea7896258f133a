"""Hydra and wiring."""
