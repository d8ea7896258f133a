"""Evolving texts on the train and held-out splits."""
