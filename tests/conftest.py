from contextlib import nullcontext
from pathlib import Path

import pytest
from blank_figures import no_drawing
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _blank_figures(request):
    with nullcontext() if getattr(request.module, "DRAWS_FIGURES", False) else no_drawing():
        yield


@pytest.fixture(scope="session", autouse=True)
def _stand_in_reader():
    from planted_reader import read_by, relevance_by

    with read_by(), relevance_by():
        yield


@pytest.fixture(scope="session")
def public_data():
    """Other people's data sets, where a copy lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no copy of the public data sets beside the checkout")
    return folder


@pytest.fixture(scope="session")
def tokenizer():
    from tiny import tiny_tokenizer

    return tiny_tokenizer()


@pytest.fixture(scope="session")
def model(tokenizer):
    """A random Llama with 4 blocks and hidden size 32."""
    from tiny import tiny_model

    import steeraudit as sa

    return sa.load_model(tiny_model(), tokenizer)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("tiny-llama")
    model.hf.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A current folder with data, word lists and vectors in it."""
    from planted_runs import write_files

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    write_files()
    return tmp_path / "project"


@pytest.fixture
def few_pairs_suffice(monkeypatch):
    """For a test of something else, which would be slow on as many pairs as a claim takes."""
    monkeypatch.setattr("steeraudit.core.significance.FEWEST_FOR_A_CLAIM", 2)


@pytest.fixture
def trusting(monkeypatch):
    """Resumed runs skip their check of the store, so that a test can count what else they compute."""
    monkeypatch.setattr("steeraudit.backends.rechecking.Recheck.__call__", lambda *_: None)
