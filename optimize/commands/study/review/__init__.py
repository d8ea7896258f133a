"""A blind review of a study's outputs."""
