"""The audited model on a vLLM server that has the vllm-lens plugin."""
