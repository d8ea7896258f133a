"""SmolLM2 in plain torch, for a machine with few cores: each token is read once, and all work
shares each pass.
"""

import json
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer

from tests.benchmarks.real.matrices import HAS_BFLOAT16, in_8_bits, in_16_bits

END, KEPT_TOKENS, READ_AT_ONCE = 2, 20_000, 192


def _no_tokens():
    return torch.zeros(0, dtype=torch.long)


@dataclass
class Memory:
    """The keys and values of each layer, for tokens that lie flat in one sequence, each
    with its request.
    """

    owners: torch.Tensor = field(default_factory=_no_tokens)
    positions: torch.Tensor = field(default_factory=_no_tokens)
    layers: dict = field(default_factory=dict)

    def only(self, kept):
        layers = {
            at: (keys[:, kept], values[:, kept]) for at, (keys, values) in self.layers.items()
        }
        return Memory(self.owners[kept], self.positions[kept], layers)


@dataclass
class Feed:
    """Tokens to read.

    They attend to all of `prefix`, and to their own request's tokens in `memory`.
    """

    ids: torch.Tensor
    positions: torch.Tensor
    owners: torch.Tensor
    prefix: Memory | None
    memory: Memory


class Llama:
    def __init__(self, size, int8=False):
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        paths = [hf_hub_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", one) for one in files]
        config, weights = json.loads(Path(paths[0]).read_text()), load_file(paths[2])
        self.tokenizer = Tokenizer.from_file(paths[1])
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.width, self.eps = config["hidden_size"] // self.heads, config["rms_norm_eps"]
        speeds = config["rope_theta"] ** (-torch.arange(0, self.width, 2) / self.width)
        angles = torch.outer(torch.arange(8192.0), speeds).repeat(1, 2)
        self.cos, self.sin = angles.cos(), angles.sin()
        self.attends_in = torch.bfloat16 if int8 and HAS_BFLOAT16 else torch.float32

        def matrix(*parts):
            return (in_8_bits if int8 else in_16_bits)(torch.cat(parts))

        self.embedding, self.last_norm = (
            weights["model.embed_tokens.weight"],
            weights["model.norm.weight"],
        )
        self.head, self.layers = matrix(self.embedding), []
        for at in range(config["num_hidden_layers"]):
            own = {
                name.split(".")[-2]: weights.pop(name)
                for name in list(weights)
                if f".layers.{at}." in name
            }
            self.layers.append((
                own["input_layernorm"],
                matrix(own["q_proj"], own["k_proj"], own["v_proj"]),
                matrix(own["o_proj"]),
                own["post_attention_layernorm"],
                matrix(own["gate_proj"], own["up_proj"]),
                matrix(own["down_proj"]),
            ))  # fmt: skip
        self.prefixes = OrderedDict()

    def generate(self, prefix, tails, most, temperature):
        """Yields each `Feed`, and is sent its states.

        Returns, for each tail: reply, tokens in and out, and ended.
        """
        shared = yield from self._read_prefix(tuple(self.tokenizer.encode(prefix).ids))
        start, memory = len(shared.positions), Memory()
        prompts = [self.tokenizer.encode(tail).ids for tail in tails]
        lengths, live = torch.tensor([len(one) for one in prompts]), torch.arange(len(prompts))
        positions = torch.cat([torch.arange(start, start + len(one)) for one in prompts])
        ids = torch.tensor([token for one in prompts for token in one])
        state = (yield Feed(ids, positions, live.repeat_interleave(lengths), shared, memory))[
            lengths.cumsum(0) - 1
        ]
        written = [[] for _ in prompts]
        for step in range(most):
            logits = self.head(self._norm(state, self.last_norm))
            new = (
                torch.multinomial((logits / temperature).softmax(-1), 1)[:, 0]
                if temperature
                else logits.argmax(-1)
            )
            for owner, token in zip(live.tolist(), new.tolist(), strict=True):
                written[owner].append(token)
            if (new == END).any():
                live, new = live[new != END], new[new != END]
                memory = memory.only(torch.isin(memory.owners, live))
            if not len(live) or step == most - 1:
                break
            state = yield Feed(new, start + lengths[live] + step, live, shared, memory)
        return [
            (
                self.tokenizer.decode(reply).strip(),
                start + len(prompt),
                len(reply),
                reply[-1] == END,
            )
            for reply, prompt in zip(written, prompts, strict=True)
        ]

    def _read_prefix(self, ids):
        """It goes on from the kept prefix with which it shares most."""
        if ids not in self.prefixes:
            nearest = max(self.prefixes, key=lambda kept: _shared(kept, ids), default=())
            known = _shared(nearest, ids)
            memory = self.prefixes[nearest].only(slice(known)) if known else Memory()
            for start in range(known, len(ids), READ_AT_ONCE):
                part = torch.tensor(ids[start : start + READ_AT_ONCE])
                yield Feed(
                    part, start + torch.arange(len(part)), torch.zeros_like(part), None, memory
                )
            while sum(map(len, self.prefixes)) > KEPT_TOKENS:
                self.prefixes.popitem(last=False)
            self.prefixes[ids] = memory
        self.prefixes.move_to_end(ids)
        return self.prefixes[ids]

    def read(self, feeds):
        """The last states of each feed's tokens, from one pass over the weights."""
        sizes, hidden = [len(feed.ids) for feed in feeds], []
        state = self.embedding[torch.cat([feed.ids for feed in feeds])].float()
        for feed in feeds:
            memory = feed.memory
            memory.owners = torch.cat([memory.owners, feed.owners])
            memory.positions = torch.cat([memory.positions, feed.positions])
            visible = (feed.owners[:, None] == memory.owners) & (
                feed.positions[:, None] >= memory.positions
            )
            hidden.append(~visible.repeat(self.heads // self.kv_heads, 1))
        for at, (norm1, qkv, out, norm2, gate_up, down) in enumerate(self.layers):
            parts = qkv(self._norm(state, norm1)).split(sizes)
            mixed = [self._attend(at, *one) for one in zip(feeds, parts, hidden, strict=True)]
            state = state + out(torch.cat(mixed))
            gate, up = gate_up(self._norm(state, norm2)).chunk(2, -1)
            state = state + down(torch.nn.functional.silu(gate) * up)
        return state.split(sizes)

    def _attend(self, at, feed, projected, hidden):
        count, half, layers = len(feed.ids), self.width // 2, feed.memory.layers

        def rotated(x):
            turned = torch.cat([-x[..., half:], x[..., :half]], -1)
            return x * self.cos[feed.positions] + turned * self.sin[feed.positions]

        heads = projected.view(count, -1, self.width).transpose(0, 1)
        q, k, v = heads.split([self.heads, self.kv_heads, self.kv_heads])
        q, k = (rotated(q) * self.width**-0.5).reshape(self.kv_heads, -1, self.width), rotated(k)
        q, k, v = (one.to(self.attends_in) for one in (q, k, v))
        if at in layers:
            k, v = torch.cat([layers[at][0], k], 1), torch.cat([layers[at][1], v], 1)
        layers[at] = k, v.contiguous()
        scores = (q @ k.transpose(1, 2)).masked_fill_(hidden, -1e30)
        if feed.prefix:
            keys, values = feed.prefix.layers[at]
            attention = torch.cat([q @ keys.transpose(1, 2), scores], -1).softmax(-1)
            mixed = attention[..., : keys.shape[1]] @ values + attention[..., keys.shape[1] :] @ v
        else:
            mixed = scores.softmax(-1) @ v
        return mixed.reshape(self.heads, count, -1).transpose(0, 1).reshape(count, -1).float()

    def _norm(self, x, gain):
        return torch.nn.functional.rms_norm(x, x.shape[-1:], gain.float(), self.eps)


def _shared(first, second):
    differences = (
        at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]
    )
    return next(differences, min(len(first), len(second)))
