"""Write a model as a GGUF file that llama.cpp runs as its `gpt2` architecture, with the same logits."""

from pathlib import Path

import gguf
import torch
from torch import Tensor

from model import GPT
from reasoning.errors import UserError
from reasoning.lm.tokenizer import Tokenizer
from reasoning.workdir import replacing

BLOCK_PARTS = {
    "attention_norm": "attn_norm",
    "qkv": "attn_qkv",
    "attention_out": "attn_output",
    "feed_norm": "ffn_norm",
    "feed_in": "ffn_up",
    "feed_out": "ffn_down",
}
TOLERANCE = 1e-5  # of a logit


def write_gguf(path: Path, model: GPT, tokenizer: Tokenizer, name: str) -> None:
    config, tensors = model.config, gpt2_tensors(model)
    with replacing(path) as scratch:
        writer = gguf.GGUFWriter(scratch, "gpt2")
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType.ALL_F32)
        writer.add_context_length(config.context)
        writer.add_block_count(config.layers)
        writer.add_head_count(config.heads)
        writer.add_embedding_length(config.width)
        writer.add_feed_forward_length(4 * config.width)
        writer.add_layer_norm_eps(model.final_norm.eps)
        add_tokenizer(writer, tokenizer)
        for tensor_name, tensor in tensors.items():
            writer.add_tensor(tensor_name, tensor.detach().cpu().numpy())

        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Tokenizer) -> None:
    # Tags are "user defined": they are matched whole in a prompt, and shown in a reply.
    kinds = [gguf.TokenType.USER_DEFINED if len(t) > 1 else gguf.TokenType.NORMAL for t in tokenizer.tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokenizer.tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(["Ā Ā"])  # there must be one; this joins two NUL bytes, so it never applies
    writer.add_eos_token_id(tokenizer.end)
    writer.add_bos_token_id(tokenizer.end)  # never added, but llama.cpp's default would be `=`
    writer.add_add_bos_token(False)


def gpt2_tensors(model: GPT) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {
        "token_embd.weight": model.token_embedding.weight,
        "position_embd.weight": model.position_embedding.weight,
        "output_norm.weight": model.final_norm.weight,
        "output_norm.bias": folded_bias(model),
        "output.weight": model.head.weight,
    }
    for layer, block in enumerate(model.layers()):
        tensors[f"blk.{layer}.attn_qkv.bias"] = torch.zeros(block.qkv.out_features)
        for name, weights in block.named_parameters():
            part, kind = name.split(".")
            tensors[f"blk.{layer}.{BLOCK_PARTS[part]}.{kind}"] = weights
    return tensors


@torch.no_grad()
def folded_bias(model: GPT) -> Tensor:
    """The last norm's bias, moved so that it does the work of the head's, which gpt2 lacks.

    W(x + d) = Wx + b when Wd = b, and there is such a d while W has fewer rows than columns.
    """
    weight, bias = model.head.weight.cpu().double(), model.head.bias.cpu().double()
    shift = torch.linalg.pinv(weight) @ bias
    if not torch.allclose(weight @ shift, bias, rtol=0, atol=TOLERANCE):
        raise UserError("the output bias cannot be exported exactly; train a model wider than its vocabulary")
    return (model.final_norm.bias.cpu().double() + shift).float()
