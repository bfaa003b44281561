"""Tiny seeded models of transformers' architectures: the output, and the gradients of all the parameters."""

import functools

import torch
import transformers as hf

SIZES = {
    "vocab_size": 40, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 1, "head_dim": 8, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
    "decoder_start_token_id": 1, "image_size": 16, "patch_size": 4, "num_experts": 4, "num_local_experts": 4,
    "num_experts_per_tok": 2, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 16, "d_ff": 32, "d_kv": 8,
    "decoder_layers": 1, "num_decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 32,
    "encoder_ffn_dim": 32, "embedding_size": 16, "ffn_dim": 32, "word_embed_proj_dim": 16, "rotary_dim": 4,
    "hidden_dim": 32, "pooler_hidden_size": 16,
}  # fmt: skip
STAGES = {"depths": [1, 1], "hidden_sizes": [8, 16]}
CONVOLUTIONS = {"conv_dim": [8, 8], "conv_stride": [4, 2], "conv_kernel": [4, 3], "num_conv_pos_embeddings": 4}
SPECIAL = {
    "falcon": {"head_dim": None},
    "resnet": STAGES,
    "convnext": STAGES | {"num_stages": 2},
    "swin": {"depths": [1, 2], "num_attention_heads": [1, 2], "embed_dim": 8, "window_size": 2, "patch_size": 2},
    "wav2vec2": CONVOLUTIONS,
    "hubert": CONVOLUTIONS,
}


def _text():
    mask = torch.ones(2, 6, dtype=torch.long)
    mask[1, 4:] = 0
    return {"input_ids": torch.randint(3, 40, (2, 6)), "attention_mask": mask}


def _text_pair():
    return _text() | {"decoder_input_ids": torch.randint(3, 40, (2, 4))}


def _image():
    return {"pixel_values": torch.randn(2, 3, 16, 16)}


def _sound():
    return {"input_values": torch.randn(2, 200)}


KINDS = {
    _text: """albert bert bloom cohere deberta-v2 distilbert electra falcon gemma gemma2 gpt2 gpt_bigcode gpt_neox gptj
        granite llama mamba mistral mixtral modernbert mpnet olmo2 opt phi phi3 qwen2 qwen2_moe qwen3 roberta roformer
        stablelm starcoder2""",
    _text_pair: "bart marian pegasus t5",
    _image: "beit convnext deit dinov2 resnet swin vit",
    _sound: "hubert wav2vec2",
}


def _forward_and_backward(kind, inputs):
    default = hf.AutoConfig.for_model(kind)
    options = {name: size for name, size in SIZES.items() if hasattr(default, name)} | SPECIAL.get(kind, {})
    config = hf.AutoConfig.for_model(kind, **{name: each for name, each in options.items() if each is not None})
    model = hf.AutoModel.from_config(config).eval()
    output = model(**inputs()).last_hidden_state
    output.backward(torch.randn(output.shape))
    return output, torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None])


CASES = {
    kind: functools.partial(_forward_and_backward, kind, inputs)
    for inputs, kinds in KINDS.items()
    for kind in kinds.split()
}
