kind: command
stream: claude_code
