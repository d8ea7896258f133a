provider: groq
