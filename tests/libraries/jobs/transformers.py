import tempfile

import numpy as np
import torch
import transformers as hf
from PIL import Image

from jobs import _tiny


def saving_and_loading():
    batch, model = _tiny.tokenizer()(_tiny.SENTENCES, padding=True, return_tensors="pt"), _tiny.llama()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, max_shard_size="4KB")
        again = hf.AutoModelForCausalLM.from_pretrained(folder, device_map="auto")
        half = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    return again(**batch).logits, half.state_dict(), again.resize_token_embeddings(20, mean_resizing=False).weight


def generating():
    batch = _tiny.tokenizer(padding_side="left")(_tiny.SENTENCES[:2], padding=True, return_tensors="pt")
    ways = [
        {},
        {"do_sample": True, "top_k": 8, "top_p": 0.9, "repetition_penalty": 1.2},
        {"num_beams": 3, "no_repeat_ngram_size": 2},
        {"cache_implementation": "static"},
    ]
    model = _tiny.llama().eval()
    return [model.generate(**batch, min_new_tokens=5, max_new_tokens=5, **way) for way in ways]


def text_pipelines():
    words, bert = _tiny.tokenizer(), _tiny.config("bert")
    classifier = hf.pipeline("text-classification", hf.BertForSequenceClassification(bert).eval(), tokenizer=words)
    filler = hf.pipeline("fill-mask", hf.BertForMaskedLM(bert).eval(), tokenizer=words)
    writer = hf.pipeline("text-generation", _tiny.llama().eval(), tokenizer=words)
    return classifier(_tiny.SENTENCES, batch_size=2), filler("the [MASK] was dull"), writer("a", max_new_tokens=4)


def image_pipeline():
    model = hf.ViTForImageClassification(_tiny.config("vit", image_size=16, patch_size=8, num_labels=3)).eval()
    processor = hf.ViTImageProcessor(size={"height": 16, "width": 16})
    image = Image.fromarray(np.random.randint(0, 256, (16, 16, 3), "uint8"))
    return hf.pipeline("image-classification", model, image_processor=processor)(image)


def speech():
    features = hf.WhisperFeatureExtractor(chunk_length=1)(
        np.random.randn(8000), sampling_rate=16000, return_tensors="pt"
    )
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1, "vocab_size": 20}
    config = hf.WhisperConfig(d_model=16, max_source_positions=50, begin_suppress_tokens=None, **sizes, **tokens)
    return dict(features), hf.WhisperForConditionalGeneration(config).eval().generate(**features, max_new_tokens=4)


def trainer():
    words = _tiny.tokenizer()
    data = [{**words(text), "labels": int("great" in text)} for text in _tiny.SENTENCES * 2]

    def run(folder, checkpoint=None):
        hf.set_seed(0)
        arguments = hf.TrainingArguments(
            folder, per_device_train_batch_size=2, gradient_accumulation_steps=2, max_steps=4, learning_rate=1e-2,
            logging_steps=1, save_steps=2, report_to=[], disable_tqdm=True, gradient_checkpointing=True,
        )  # fmt: skip
        model = hf.BertForSequenceClassification(_tiny.config("bert"))
        trainer = hf.Trainer(model, arguments, train_dataset=data, eval_dataset=data, processing_class=words)
        trainer.train(checkpoint)
        return [row["loss"] for row in trainer.state.log_history if "loss" in row], trainer.evaluate()["eval_loss"]

    with tempfile.TemporaryDirectory() as folder:
        return run(folder), run(folder, f"{folder}/checkpoint-2")
