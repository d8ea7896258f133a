provider: ollama
