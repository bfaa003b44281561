"""A tokenizer and models small enough to make on the spot."""

import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

SENTENCES = ["the film was great", "a dull film", "the plot was dull and slow", "great fun"]
WORDS = ["[PAD]", "[UNK]", "[EOS]", "[MASK]", *sorted({word for each in SENTENCES for word in each.split()})]


def tokenizer(**options):
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "eos_token": "[EOS]", "mask_token": "[MASK]"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, model_max_length=32, **special, **options)


def config(kind, **options):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    tokens = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 2}
    return transformers.AutoConfig.for_model(kind, initializer_range=0.3, **sizes, **tokens, **options)


def llama():
    return transformers.AutoModelForCausalLM.from_config(config("llama", num_key_value_heads=1))
