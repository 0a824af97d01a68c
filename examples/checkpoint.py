"""Moves a pretrained checkpoint in bfloat16 from torch to JAX and NumPy, bit for bit.

Needs `pip install huggingface_hub safetensors`, and downloads 90 MB the first time.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import interop

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def nearest_words(word: str, words: list[str], embeddings: jax.Array) -> list[str]:
    vectors = embeddings.astype(jnp.float32)
    likeness = vectors @ vectors[words.index(word)] / jnp.linalg.norm(vectors, axis=1)
    return [words[index] for index in jax.lax.top_k(likeness, 6)[1][1:].tolist()]


def main() -> None:
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    # JAX's libraries keep a dense layer's matrix the other way round.
    weights = {
        name: x.bfloat16().T if x.ndim == 2 and "embeddings" not in name else x.bfloat16()
        for name, x in stored.items()
        if x.is_floating_point()
    }

    # NumPy takes any strides, so it shares everything. So could JAX, but for the row-major order.
    in_numpy = interop.to(weights, "numpy")
    in_jax = interop.to(weights, "jax", order="C", readonly=True)
    plan = interop.explain(weights, "jax", order="C", readonly=True)
    print(f"To JAX: {plan.nbytes / 1e6:.1f} MB copied. {plan.reasons[-1]}")

    for name, x in weights.items():
        bits = x.view(torch.int16).numpy()
        for moved in (in_numpy[name], np.asarray(in_jax[name])):
            if moved.dtype != jnp.bfloat16 or not np.array_equal(moved.view(np.int16), bits):
                raise SystemExit(f"{name} changed on the way")
    print(f"All {len(weights)} tensors are bit-exact in NumPy and in JAX.")

    words = Path(hf_hub_download(MODEL, "vocab.txt")).read_text(encoding="utf-8").splitlines()
    for word in ("king", "river"):
        near = nearest_words(word, words, in_jax["embeddings.word_embeddings.weight"])
        print(f"Nearest to {word}, by JAX: {', '.join(near)}")


if __name__ == "__main__":
    main()
