"""A module or a folder for each command, with its own config, work and views."""
