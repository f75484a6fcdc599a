"""PyTorch's side of the benchmark in tokens.rs, which starts it with a model's folder and a text.

Each line of input names a contestant. The answer is its seconds, and the token that it chose after each of the text's.
"""

import json
import pathlib
import sys
import time

import torch
import torch.nn.functional as F

torch.set_grad_enabled(False)
folder, text = pathlib.Path(sys.argv[1]), [int(token) for token in sys.argv[2:]]
config = json.loads((folder / "config.json").read_text())
layers, heads, width = config["n_layer"], config["n_head"], config["n_embd"]
size = width // heads

data = bytearray((folder / "model.safetensors").read_bytes())
start = 8 + int.from_bytes(data[:8], "little")
weights = {}
for name, entry in json.loads(data[8:start]).items():
    first, end = entry["data_offsets"]
    tensor = torch.frombuffer(data, dtype=torch.float32, offset=start + first, count=(end - first) // 4)
    tensor = tensor.view(entry["shape"]).cuda()
    weights[name] = tensor.T.contiguous() if ".c_" in name and tensor.dim() == 2 else tensor

# A graph attends to its whole cache, so that is no longer than the text.
cache = torch.zeros(layers, 2, heads, len(text), size, device="cuda")
masks = torch.full((len(text), len(text)), -torch.inf, device="cuda").triu(1)


def norm(x, name):
    return F.layer_norm(x, [width], weights[name + ".weight"], weights[name + ".bias"], config["layer_norm_epsilon"])


def linear(x, name):
    return F.linear(x, weights[name + ".weight"], weights[name + ".bias"])


def fused_attention(query, keys, values, mask):
    return F.scaled_dot_product_attention(query[None], keys[None], values[None], mask)


def plain_attention(query, keys, values, mask):
    return torch.baddbmm(mask, query, keys.mT, alpha=size**-0.5).softmax(-1) @ values


def forward(step, attention):
    token, position = step[:1], step[1:]
    x = F.embedding(token, weights["wte.weight"]) + F.embedding(position, weights["wpe.weight"])
    mask = masks[position]
    for layer in range(layers):
        block = f"h.{layer}."
        parts = linear(norm(x, block + "ln_1"), block + "attn.c_attn").view(3, heads, 1, size)
        cache[layer].index_copy_(2, position, parts[1:])
        x = x + linear(attention(parts[0], *cache[layer], mask).reshape(1, width), block + "attn.c_proj")
        hidden = F.gelu(linear(norm(x, block + "ln_2"), block + "mlp.c_fc"), approximate="tanh")
        x = x + linear(hidden, block + "mlp.c_proj")
    return F.linear(norm(x, "ln_f"), weights["wte.weight"]).argmax()


steps = torch.tensor([[token, position] for position, token in enumerate(text)]).pin_memory().unbind()
step = steps[0].cuda()


def eager(attention):
    return lambda: forward(step, attention)


def graphed(attention):
    forward(step, attention)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        chosen = forward(step, attention)

    def replay():
        graph.replay()
        return chosen

    return replay


contestants = {
    f"{mode.__name__} {attention.__name__}": mode(attention)
    for mode in (eager, graphed)
    for attention in (fused_attention, plain_attention)
}
for line in sys.stdin:
    run, chosen = contestants[line.strip()], []
    begin = time.perf_counter()
    for each in steps:
        step.copy_(each, non_blocking=True)
        chosen.append(run().item())
    print(time.perf_counter() - begin, *chosen, flush=True)
