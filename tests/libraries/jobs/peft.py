import copy
import functools
import tempfile

import peft
import torch

from jobs import _tiny


def _tune(config, merges=True):
    base, tokens = _tiny.llama(), torch.randint(3, 12, (2, 6))
    model = peft.get_peft_model(copy.deepcopy(base), config).train()
    optimizer, losses = torch.optim.SGD([each for each in model.parameters() if each.requires_grad], 0.1), []
    for _ in range(3):
        losses.append(model(tokens, labels=tokens).loss)
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        loaded = peft.PeftModel.from_pretrained(base, folder)
    return losses, (loaded.merge_and_unload() if merges else loaded)(tokens).logits


CASES = {
    "lora": functools.partial(_tune, peft.LoraConfig("CAUSAL_LM", r=2, lora_dropout=0.1)),
    "dora": functools.partial(_tune, peft.LoraConfig("CAUSAL_LM", r=2, use_dora=True)),
    "ia3": functools.partial(_tune, peft.IA3Config("CAUSAL_LM")),
    "prompt": functools.partial(_tune, peft.PromptTuningConfig("CAUSAL_LM", num_virtual_tokens=2), merges=False),
}
