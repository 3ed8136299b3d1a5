"""A few training steps of a small, randomly initialised Llama with Liger's patches. It knows no harness.

python benchmarks/llama_training.py [--steps 6] [--hidden 64] [--tokens 12]
"""

import argparse
import json
import time
from typing import Any

import psutil
import torch
from transformers import LlamaConfig, LlamaForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def small_llama(hidden: int, has_liger: bool, kind: Any = LlamaForCausalLM) -> Any:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=3 * hidden + 8,
        hidden_size=hidden,
        intermediate_size=hidden * 5 // 2,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    if has_liger:
        from liger_kernel.transformers import apply_liger_kernel_to_llama

        apply_liger_kernel_to_llama()
    return kind(config).to(DEVICE, torch.bfloat16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"steps": 6, "hidden": 64, "tokens": 12}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    model = small_llama(options.hidden, has_liger=True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    losses, seconds, memory = [], [], []
    for _ in range(options.steps):
        ids = torch.randint(model.config.vocab_size, (2, options.tokens)).to(DEVICE)
        started = time.perf_counter()
        loss = model(ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
        memory.append(psutil.Process().memory_info().rss + torch.cuda.memory_allocated())
    print(json.dumps({"losses": losses, "seconds": seconds, "memory": memory}))


if __name__ == "__main__":
    main()
