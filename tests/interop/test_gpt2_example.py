"""examples/gpt2.py against Hugging Face transformers on PyTorch, with the real weights."""

import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from oracle import compiling, in_mode

import jtensor

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "gpt2.py")
MODEL, PROMPT = "distilbert/distilgpt2", "Alan Turing theorized that computers would one day become"
gpt2 = SimpleNamespace(**runpy.run_path(EXAMPLE))


@pytest.fixture(scope="module")
def expected():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    with torch.no_grad():
        tokens = model.generate(**prompt, max_new_tokens=30, do_sample=False)
        logits = model(tokens).logits.numpy()
    text = tokenizer.decode(tokens[0], clean_up_tokenization_spaces=False)
    return SimpleNamespace(prompt=prompt.input_ids[0].tolist(), tokens=tokens[0].tolist(), logits=logits, text=text)


@pytest.fixture(scope="module")
def model():
    return gpt2.load(MODEL)[0]


@jtensor.no_grad()
def test_logits_match_at_once_and_through_the_cache(model, expected):
    tokens, cache = jtensor.tensor([expected.tokens]), model.new_cache(1, 64)
    pieces = [model(tokens[:, :-3], cache)]
    pieces += [model(tokens[:, at : at + 1], cache, at) for at in range(tokens.size(1) - 3, tokens.size(1))]
    np.testing.assert_allclose(jtensor.cat(pieces, 1).numpy(), expected.logits, rtol=0, atol=1e-3)


def test_greedy_tokens_match_and_warm_steps_compile_nothing(model, expected):
    with in_mode("compile"):
        steps = gpt2.generate(model, expected.prompt, 30)
        tokens = [next(steps) for _ in range(4)]
        with compiling(0):
            tokens += steps
    assert len(tokens) == 30 and expected.prompt + tokens == expected.tokens


def test_the_command_reads_a_folder(expected, monkeypatch, capsys):
    folder = snapshot_download(MODEL, allow_patterns=gpt2.FILES)
    monkeypatch.setattr(sys, "argv", ["gpt2.py", PROMPT, "--model", folder, "--device", "cpu"])
    gpt2.main()
    assert capsys.readouterr().out == expected.text + "\n"


def test_what_cannot_run_is_named(model, tmp_path):
    with pytest.raises(ValueError, match="at most 1024"):
        next(gpt2.generate(model, [1], 1024))
    shutil.copy(Path(snapshot_download(MODEL, allow_patterns=gpt2.FILES)) / "config.json", tmp_path)
    with pytest.raises(FileNotFoundError, match="no model.safetensors or tokenizer.json"):
        gpt2.load(tmp_path)
