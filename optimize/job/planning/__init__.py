"""What a job is likely to cost and what it can show, before any call."""
