"""Scoring recorded attempts again."""
