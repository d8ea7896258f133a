provider: local
