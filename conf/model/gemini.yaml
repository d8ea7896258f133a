provider: gemini
