provider: openrouter
