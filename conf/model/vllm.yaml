provider: vllm
