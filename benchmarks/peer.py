"""Our model, weight for weight, as Hugging Face's GPT2LMHeadModel."""

from typing import Any

import torch

from model import GPT
from reasoning.errors import UserError
from reasoning.lm.runs import TOKENIZER

BLOCK_PARTS = {
    "attention_norm": "ln_1",
    "qkv": "attn.c_attn",
    "attention_out": "attn.c_proj",
    "feed_norm": "ln_2",
    "feed_in": "mlp.c_fc",
    "feed_out": "mlp.c_proj",
}


@torch.no_grad()
def as_gpt2(model: GPT) -> Any:
    try:
        from transformers import GPT2Config, GPT2LMHeadModel
    except ImportError:
        raise UserError('this benchmark needs transformers; run: pip install ".[benchmarks]"') from None

    shape = model.config
    config = GPT2Config(
        vocab_size=shape.vocab_size, n_positions=shape.context, n_embd=shape.width, n_layer=shape.layers,
        n_head=shape.heads, activation_function="gelu_pytorch_tanh", tie_word_embeddings=False,
        resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0,
        bos_token_id=None, eos_token_id=TOKENIZER.end, pad_token_id=TOKENIZER.end,
    )  # fmt: skip
    peer = GPT2LMHeadModel(config)
    peer.lm_head = torch.nn.Linear(shape.width, shape.vocab_size)  # ours has a bias
    peer.lm_head.load_state_dict(model.head.state_dict())
    peer.transformer.wte.load_state_dict(model.token_embedding.state_dict())
    peer.transformer.wpe.load_state_dict(model.position_embedding.state_dict())
    peer.transformer.ln_f.load_state_dict(model.final_norm.state_dict())
    for ours, theirs in zip(model.layers(), peer.transformer.h, strict=True):
        for name, weights in ours.named_parameters():
            part, kind = name.split(".")
            theirs.get_parameter(f"{BLOCK_PARTS[part]}.{kind}").copy_(weights.t())  # it stores (in, out)
    return peer.to(model.head.weight.device)
