provider: llamacpp
