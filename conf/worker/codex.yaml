kind: command
stream: codex
