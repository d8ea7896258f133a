provider: anthropic
