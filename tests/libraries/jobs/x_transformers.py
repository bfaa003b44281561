import torch
from x_transformers import AutoregressiveWrapper, Decoder, Encoder, TransformerWrapper


def _wrapped(layers):
    return TransformerWrapper(num_tokens=20, max_seq_len=16, attn_layers=layers)


def decoder():
    layers = Decoder(dim=16, depth=2, heads=2, rotary_pos_emb=True, ff_glu=True, use_rmsnorm=True, attn_flash=True)
    model, tokens = AutoregressiveWrapper(_wrapped(layers)), torch.randint(20, (2, 8))
    loss = model(tokens)
    loss.backward()
    return loss, next(model.parameters()).grad, model.generate(tokens[:, :3], 4)


def encoder():
    model = _wrapped(Encoder(dim=16, depth=1, heads=2, rel_pos_bias=True, attn_num_mem_kv=2))
    return model(torch.randint(20, (2, 8)), mask=torch.arange(8) < torch.tensor([[8], [5]]))
