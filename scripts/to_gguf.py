"""Convert SmolLM2, SmolLM3 or SmolVLM safetensors to GGUF. Needs only `gguf` and `numpy`.

usage: python to_gguf.py MODEL_DIR OUT.gguf [--type f32|f16] [--image-edge N]
A vision model also writes mmproj-OUT.gguf beside OUT.gguf.
"""

import argparse
import json
import re
from pathlib import Path

import gguf
import numpy as np


def read_bf16(path):
    """Yield (name, float32 array). numpy has no bfloat16, so widen the bits."""
    raw = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    for name, t in json.loads(raw[8:start].tobytes()).items():
        if name != "__metadata__":
            assert t["dtype"] == "BF16", (name, t["dtype"])
            a, b = t["data_offsets"]
            bits = raw[start + a : start + b].view("<u2").astype(np.uint32) << 16
            yield name, np.asarray(bits).view(np.float32).reshape(t["shape"])


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def begin(path, arch, name, half):
    w = gguf.GGUFWriter(path, arch)
    w.add_name(name)
    w.add_file_type(gguf.LlamaFileType.MOSTLY_F16 if half else gguf.LlamaFileType.ALL_F32)
    return w


def finish(w):
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def text_model(src, out, cfg, half):
    is_third = cfg["model_type"] == "smollm3"
    w = begin(out, "smollm3" if is_third else "llama", src.name, half)
    heads, kv_heads = cfg["num_attention_heads"], cfg["num_key_value_heads"]
    w.add_block_count(cfg["num_hidden_layers"])
    w.add_context_length(cfg["max_position_embeddings"])
    w.add_embedding_length(cfg["hidden_size"])
    w.add_feed_forward_length(cfg["intermediate_size"])
    w.add_head_count(heads)
    w.add_head_count_kv(kv_heads)
    w.add_rope_freq_base(cfg["rope_theta"])
    w.add_rope_dimension_count(cfg["hidden_size"] // heads)
    w.add_layer_norm_rms_eps(cfg["rms_norm_eps"])
    w.add_vocab_size(cfg["vocab_size"])

    tok, tok_cfg = load(src / "tokenizer.json"), load(src / "tokenizer_config.json")
    added = {t["content"]: t["id"] for t in tok["added_tokens"]}
    ids = tok["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.get)
    assert len(tokens) == cfg["vocab_size"]
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre("smaug-bpe" if is_third else "smollm")
    w.add_token_list(tokens)
    kinds = {
        t["content"]: gguf.TokenType.CONTROL if t["special"] else gguf.TokenType.USER_DEFINED
        for t in tok["added_tokens"]
    }
    w.add_token_types([kinds.get(t, gguf.TokenType.NORMAL) for t in tokens])
    w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
    w.add_bos_token_id(ids.get(tok_cfg["bos_token"], cfg["bos_token_id"]))
    w.add_eos_token_id(ids[tok_cfg["eos_token"]])
    w.add_add_bos_token(False)
    w.add_chat_template(tok_cfg.get("chat_template") or (src / "chat_template.jinja").read_text())

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, cfg["num_hidden_layers"])
    shards = sorted(src.glob("model*.safetensors"))
    for name, t in (pair for shard in shards for pair in read_bf16(shard)):
        if "vision_model" in name or "connector" in name:
            continue
        if m := re.search(r"\.([qk])_proj", name):  # llama.cpp interleaves the rotary halves
            n = heads if m[1] == "q" else kv_heads
            t = t.reshape(n, 2, -1, t.shape[1]).swapaxes(1, 2).reshape(t.shape)
        name = names.get_name(name.replace("text_model.", ""), try_suffixes=(".weight",))
        w.add_tensor(name, t.astype(np.float16) if half and t.ndim == 2 else t)
    finish(w)


def projector(src, out, cfg, half, edge):
    w = begin(out, "clip", src.name, half)
    v, pre = cfg["vision_config"], load(src / "preprocessor_config.json")
    w.add_type(gguf.GGUFType.MMPROJ)
    w.add_clip_has_vision_encoder(True)
    w.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    w.add_vision_projection_dim(cfg["text_config"]["hidden_size"])
    w.add_vision_image_size(v["image_size"])
    w.add_vision_patch_size(v["patch_size"])
    w.add_vision_embedding_length(v["hidden_size"])
    w.add_vision_feed_forward_length(v["intermediate_size"])
    w.add_vision_block_count(v["num_hidden_layers"])
    w.add_vision_head_count(v["num_attention_heads"])
    w.add_vision_attention_layernorm_eps(v["layer_norm_eps"])
    w.add_vision_projector_scale_factor(cfg["scale_factor"])
    w.add_vision_use_gelu(True)
    w.add_vision_image_mean(pre["image_mean"])
    w.add_vision_image_std(pre["image_std"])
    w.add_vision_preproc_image_size(edge or pre["size"]["longest_edge"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, v["num_hidden_layers"])
    for name, t in read_bf16(src / "model.safetensors"):
        if "vision_model" in name or "connector" in name:
            narrow = half and t.ndim == 2 and "position" not in name
            name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            w.add_tensor(name, t.astype(np.float16) if narrow else t)
    finish(w)


if __name__ == "__main__":
    p = argparse.ArgumentParser(description=__doc__)
    p.add_argument("src", type=Path)
    p.add_argument("out", type=Path)
    p.add_argument("--type", choices=["f32", "f16"], default="f32")
    p.add_argument(
        "--image-edge",
        type=int,
        help="longest edge before tiling; 512 is one tile (model default: 2048)",
    )
    a = p.parse_args()
    config = load(a.src / "config.json")
    text_model(a.src, a.out, config.get("text_config", config), a.type == "f16")
    if "vision_config" in config:
        projector(
            a.src, a.out.with_name("mmproj-" + a.out.name), config, a.type == "f16", a.image_edge
        )
