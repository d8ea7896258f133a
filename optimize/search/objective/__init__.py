"""What a search, a sweep and a tuning study aim at: a lift over retries, or a saving."""
