"""The user's own agent as a worker: a function or a program."""
