"""`steeraudit vector show` and `convert`."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from steeraudit.cli.vector import app
from steeraudit.errors import InputError
from steeraudit.vectors.formats import Provenance, load_vector, save_vector
from steeraudit.vectors.steer import Steer


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def shown(*arguments):
    return json.loads(run("show", *arguments, "--json").stdout)


def test_show_prints_blocks_tokens_and_the_files_text_as_text(tmp_path):
    provenance = Provenance(model="[bold]m\x1b[2J\n", contrast=("bad", "good"), extracted_under="unknown")
    save_vector(
        Steer([3, 4], layer=7, alpha=0.8, at="response").replace(provenance=provenance), tmp_path / "v.safetensors"
    )
    text = run("show", tmp_path / "v.safetensors").stdout
    for expected in ["the output of layer 7", "all later ones", "0.8", "bad -> good", r"[bold]m\x1b[2J\n"]:
        assert expected in text
    summary = shown(tmp_path / "v.safetensors")
    assert (summary["hidden_size"], summary["layers"], summary["needs"]) == (2, {"7": {"norm": 5}}, [])


def test_show_says_that_there_is_no_dose_and_where_an_ablation_acts(tmp_path):
    np.save(tmp_path / "v.npy", [[1.0, 0.0], [3.0, 4.0]])
    run("convert", tmp_path / "v.npy", tmp_path / "v.safetensors", "--row", 1, "--layer", "everywhere")
    text = run("show", tmp_path / "v.safetensors").stdout
    for expected in ["ablate", "every attention and MLP output", "every token", "none recorded", "all  5"]:
        assert expected in text


def test_show_says_what_a_matrix_leaves_open(tmp_path):
    np.save(tmp_path / "v.npy", [[1, 0], [2, 0], [3, 0]])
    summary = shown(tmp_path / "v.npy")
    assert (summary["layers"], len(summary["unplaced"])) == ({}, 3)
    assert "--vector-format" in run("show", tmp_path / "v.npy").stdout
    summary = shown(tmp_path / "v.npy", "--blocks", 2)
    assert (summary["layers"], summary["at"]) == ({"0": {"norm": 2}, "1": {"norm": 3}}, None)
    assert ["--layer" in summary["needs"][0], "--at" in summary["needs"][1]] == [True, True]


def test_convert_takes_options_and_gives_its_notes_on_stderr(tmp_path):
    np.save(tmp_path / "v.npy", [3.0, 4.0])
    with pytest.raises(InputError, match="--layer"):
        run("convert", tmp_path / "v.npy", tmp_path / "v.pt")
    options = ("--layer", "2-3", "--alpha", 2, "--to", "lm-eval")
    with pytest.raises(InputError, match="--at all"):
        run("convert", tmp_path / "v.npy", tmp_path / "v.pt", *options)
    result = run("convert", tmp_path / "v.npy", tmp_path / "v.pt", *options, "--at", "all")
    assert "layers 2-3" in result.stdout
    assert "same vector" in result.stderr
    loaded = load_vector(tmp_path / "v.pt")
    assert (loaded.reading.format, loaded.layers, loaded.alpha) == ("lm-eval", (2, 3), 2)
    with pytest.raises(InputError, match="read from this file"):
        run("convert", tmp_path / "v.pt", tmp_path / "v.pt", "--layer", 2)


def test_only_pt_files_import_torch(tmp_path):
    script = """
import sys
from steeraudit.vectors.formats import load_vector, save_vector
for name in ("v.safetensors", "v.gguf", "v.npy"):
    save_vector(load_vector([1.0, 2.0], layer=[1], at="all"), name)
    load_vector(name, layer=[1])
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "hidden_size", "layers"),
    [
        ("happy_diffmean.gguf", 1536, range(28)),
        ("junk-healthy.svec", 4096, range(31)),
        ("task_vector_layer-10.npy", 4096, []),
        ("vec_layer_13_Llama-2-7b-chat-hf.pt", 4096, [13]),
        ("vec_layer_13_Llama-2-13b-chat-hf.pt", 5120, [13]),
    ],
)
def test_published_files(public_data, tmp_path, name, hidden_size, layers):
    path = public_data / "vectors" / name
    summary = shown(path)
    assert (summary["hidden_size"], list(summary["layers"])) == (hidden_size, [str(k) for k in layers])
    assert str(hidden_size) in run("show", path).stdout
    options = [] if layers else ["--layer", 10]
    run("convert", path, tmp_path / "v.safetensors", *options)
    assert shown(tmp_path / "v.safetensors")["layers"] == shown(path, *options)["layers"]
