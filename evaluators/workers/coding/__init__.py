"""Coding agents as workers."""
