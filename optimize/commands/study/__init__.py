"""Pre-registered studies: a frozen design, and its run."""
