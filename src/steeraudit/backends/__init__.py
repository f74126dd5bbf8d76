"""Where requests are answered: in this process, on Ray, or on a vLLM server."""
