provider: openai
