"""Pre-registered studies: a frozen design, its run, and a blind review of its outputs."""
