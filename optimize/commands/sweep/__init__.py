"""Sweeps and tuning: many searches, and one look for the winner."""
