provider: deepseek
