"""The text that steers a model."""
