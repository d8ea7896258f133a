kind: command
stream: opencode
