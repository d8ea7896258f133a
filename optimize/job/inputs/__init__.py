"""Reading what a config names: its texts, its tasks and its code."""
