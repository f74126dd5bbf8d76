from contextlib import ExitStack

import pytest
from tiny import tiny_model
from vllm_server import vllm_server


@pytest.fixture
def serve(tokenizer, model_folder):
    """Starts a server, by default of a copy of `model`."""
    with ExitStack() as servers:

        def start(hf=None, tokenizer=tokenizer, name=model_folder, **how):
            return servers.enter_context(vllm_server(hf or tiny_model(), tokenizer, name, **how))

        yield start
