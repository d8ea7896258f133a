"""Converts a Llama checkpoint, from the hub or a folder, to int8 CTranslate2 without torch."""

import hashlib
import json
import math
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from ctranslate2.specs.attention_spec import RotaryScalingType
from filelock import FileLock
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)
from numpy.typing import NDArray
from scipy.fft import dct
from tokenizers import Tokenizer

from directives.names import to_name
from directives.stored import write_json
from evaluators.models.backend import EndpointError

FORMAT = 2

_INDEX = "model.safetensors.index.json"
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.jinja", _INDEX)
_STORED_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_REMEDY = (
    "Set model.name to a Llama-architecture instruct model, such as "
    "HuggingFaceTB/SmolLM2-360M-Instruct."
)


class _UnfitError(ValueError):
    """The files are not those of a model that can run in process. The message is the cause."""


def prepare(name: str, folder: Path) -> Path:
    """Convert the model into `folder`, with its tokenizer.json and chat.json.

    Once it is there, no hub is asked.
    """
    try:
        target = folder / _stored_name(name)
        if target.is_dir():
            return target
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{target.name}.lock"):
            if not target.is_dir():
                source = checkpoint(name)
                draft = folder / f".{target.name}.draft"
                shutil.rmtree(draft, ignore_errors=True)  # left by a conversion that was killed
                draft.mkdir()
                try:
                    _convert(source, draft)
                    draft.rename(target)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except (KeyError, ValueError) as error:
        cause = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise EndpointError(
            f'The model "{name}" cannot run in process: {cause}. {_REMEDY}'
        ) from error
    except OSError as error:
        raise EndpointError(
            f'The model "{name}" cannot be converted into {folder} ({error}). '
            "Check the permissions and the free space."
        ) from error
    return target


def checkpoint(name: str) -> Path:
    """The folder that holds the model's original files.

    If `name` is an id, they are downloaded to the hub's usual cache.
    """
    if (local := Path(name).expanduser()).is_dir():
        return local
    try:
        # File by file: a snapshot needs a listing, which not every mirror has, and its threads
        # outlive Ctrl-C.
        source = Path(hf_hub_download(name, _REQUIRED[0])).parent
        for file in _REQUIRED[1:]:
            hf_hub_download(name, file, revision=source.name)
        for file in _OPTIONAL:
            _download_if_published(name, file, source)
        _checked_config(source)  # before gigabytes of weights that could not be used
        shards = _optional_json(source / _INDEX).get("weight_map", {"": "model.safetensors"})
        for shard in sorted(set(shards.values())):
            hf_hub_download(name, shard, revision=source.name)
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise EndpointError(
            f'The model "{name}" is neither a folder nor a model that Hugging Face lets you read. '
            "Check model.name, or set HF_TOKEN if the model is private or gated."
        ) from error
    except _download_errors() as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise EndpointError(
            f'The model "{name}" could not be downloaded ({cause}). '
            "Check the name and the network and run again, or set model.name to a folder "
            "that holds the model."
        ) from error
    return source


def _download_if_published(name: str, file: str, source: Path) -> None:
    try:
        hf_hub_download(name, file, revision=source.name)
    except LocalEntryNotFoundError as error:  # a failed request, or a mirror's bare 404
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        # Weights come last, so a cache that holds them has every file that exists, and serves
        # offline.
        if status != 404 and not any(source.glob("model*.safetensors")):
            raise
    except EntryNotFoundError:
        pass


def _download_errors() -> tuple[type[Exception], ...]:
    """The exceptions that a download can raise.

    The hub lets the errors of its HTTP library through, and which library that is depends on its
    release.
    """
    clients = (sys.modules[name] for name in ("httpx", "httpx2") if name in sys.modules)
    return OSError, RuntimeError, EntryNotFoundError, *(client.HTTPError for client in clients)


def _stored_name(name: str) -> str:
    """A local checkpoint that was trained further gets a new name, and so a new conversion."""
    identity: list[object] = [name]
    if (local := Path(name).expanduser()).is_dir():
        files = sorted(path for path in local.resolve().iterdir() if path.is_file())
        identity = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    short_hash = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]
    return f"{to_name(local.name)}-{short_hash}-v{FORMAT}"


def _convert(source: Path, target: Path) -> None:
    config = _checked_config(source)
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    write_json(target / "chat.json", _chat_settings(source, config, tokenizer), version=FORMAT)
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    spec = _empty_spec(config)
    _fill(spec.decoder, _Tensors(source), tied=config.get("tie_word_embeddings", False))
    # Checkpoints often pad the embedding beyond the tokenizer's last token.
    vocabulary = [
        tokenizer.id_to_token(at) or f"<unused_{at}>" for at in range(config["vocab_size"])
    ]
    spec.register_vocabulary(vocabulary)
    # The engine wants these three to be in the vocabulary, but each call names its own end tokens.
    spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = vocabulary[0]
    spec.config.layer_norm_epsilon = config.get("rms_norm_eps", 1e-6)
    spec.validate()
    spec.optimize()  # stores a tied embedding once
    spec.save(str(target))


def _checked_config(source: Path) -> dict[str, Any]:
    if missing := [file for file in _REQUIRED if not (source / file).is_file()]:
        raise _UnfitError(f"{source} has no {missing[0]}")
    config = _optional_json(source / "config.json")
    if config.get("model_type") != "llama":
        raise _UnfitError(f'its architecture is "{config.get("model_type")}", not "llama"')
    for field in ("quantization_config", "attention_bias", "mlp_bias"):
        if config.get(field):
            raise _UnfitError(f"its config.json sets {field}, which is not supported")
    if config.get("hidden_act", "silu") != "silu":
        raise _UnfitError(f'its activation is "{config["hidden_act"]}", not "silu"')
    if (kind := _rope(config)["rope_type"]) not in ("default", "linear", "llama3"):
        raise _UnfitError(f'its rotary scaling is "{kind}", not "linear" or "llama3"')
    return config


def _chat_settings(source: Path, config: dict[str, Any], tokenizer: Tokenizer) -> dict[str, Any]:
    given = _optional_json(source / "tokenizer_config.json")
    file = source / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.is_file() else given.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not template:
        raise _UnfitError("it has no chat template")
    special = {
        key: token["content"] if isinstance(token, dict) else token
        for key in ("bos_token", "eos_token", "unk_token", "pad_token")
        if (token := given.get(key))
    }
    ends = {tokenizer.token_to_id(special.get("eos_token", ""))}
    for settings in (config, _optional_json(source / "generation_config.json")):
        ids = settings.get("eos_token_id")
        ends.update(ids if isinstance(ids, list) else [ids])
    if not (ends := ends - {None}):
        raise _UnfitError("it names no token that ends a reply")
    window = config["max_position_embeddings"]
    return {"template": template, "special": special, "end_ids": sorted(ends), "window": window}


def _optional_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (TypeError, ValueError) as error:
        raise _UnfitError(f"{path} is not a JSON object") from error


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """The rotary settings, which releases of transformers keep under different keys."""
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {
        "rope_theta": config.get("rope_theta", 10_000),
        "rope_type": given.get("type", "default"),
        **given,
    }


def _empty_spec(config: dict[str, Any]) -> Any:
    rope = _rope(config)
    scaling = {"linear": RotaryScalingType.Linear, "llama3": RotaryScalingType.Llama3}.get(
        rope["rope_type"]
    )
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads", heads)
    spec = specs.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        heads,
        num_heads_kv=None if shared_heads == heads else shared_heads,
        head_dim=config.get("head_dim"),
        activation=specs.Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=rope["rope_theta"],
        rotary_scaling_type=scaling,
        rotary_scaling_factor=rope.get("factor", 1),
        original_max_position_embeddings=rope.get("original_max_position_embeddings", 0),
    )
    if rope["rope_type"] == "llama3":
        for layer in spec.decoder.layer:
            layer.self_attention.rotary_low_freq_factor = float(rope["low_freq_factor"])
            layer.self_attention.rotary_high_freq_factor = float(rope["high_freq_factor"])
    return spec


class _Tensors:
    """Reads safetensors files directly, since their library cannot give bfloat16 to numpy."""

    def __init__(self, source: Path) -> None:
        self._places: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in sorted(source.glob("model*.safetensors")):
            with path.open("rb") as file:
                length = int.from_bytes(file.read(8), "little")
                if length > path.stat().st_size:
                    raise _UnfitError(f"{path.name} is not a safetensors file")
                self._places |= {
                    name: (path, 8 + length, entry)
                    for name, entry in json.loads(file.read(length)).items()
                }

    def read(self, name: str) -> NDArray[np.float32]:
        if f"{name}.weight" not in self._places:
            raise _UnfitError(f"no model*.safetensors file holds {name}.weight")
        path, start, entry = self._places[f"{name}.weight"]
        if entry["dtype"] not in _STORED_TYPES:
            raise _UnfitError(f"{name}.weight is stored as {entry['dtype']}, not as floating point")
        count = math.prod(entry["shape"])
        values = np.fromfile(
            path, _STORED_TYPES[entry["dtype"]], count, offset=start + entry["data_offsets"][0]
        )
        if values.size < count:
            raise _UnfitError(f"{path.name} is cut short")
        if entry["dtype"] == "BF16":  # the upper half of a float32
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(entry["shape"])


def _fill(decoder: Any, tensors: _Tensors, *, tied: bool) -> None:
    """Give `decoder` weights that compute the same function on rotated hidden states.

    CTranslate2 rounds each state to 8 bits, in steps that its largest value sets. A few values are
    far larger than the rest, which are then rounded away: SmolLM2-1.7B wrote only nonsense. A
    rotation spreads those values over the whole state. It keeps a state's length, so it passes
    through each norm once that norm's gains are moved into the matrices that follow it.
    """

    def read_states(layer: Any, gains: NDArray[np.float32], *names: str) -> None:
        matrix = np.concatenate([tensors.read(name) for name in names])
        matrix *= gains
        _quantize(layer, _rotated(matrix, axis=1))

    def write_states(layer: Any, name: str) -> None:
        _quantize(layer, _rotated(tensors.read(name), axis=0))

    def take_gains(norm: Any, name: str) -> NDArray[np.float32]:
        gains = tensors.read(name)
        norm.gamma = np.ones_like(gains)
        return gains

    decoder.scale_embeddings = False
    _quantize(decoder.embeddings, _rotated(tensors.read("model.embed_tokens"), axis=1))
    gains = take_gains(decoder.layer_norm, "model.norm")
    read_states(decoder.projection, gains, "model.embed_tokens" if tied else "lm_head")
    for number, layer in enumerate(decoder.layer):
        at = f"model.layers.{number}"
        attention = layer.self_attention
        ffn = layer.ffn
        gains = take_gains(attention.layer_norm, f"{at}.input_layernorm")
        read_states(attention.linear[0], gains, *(f"{at}.self_attn.{x}_proj" for x in "qkv"))
        write_states(attention.linear[1], f"{at}.self_attn.o_proj")
        gains = take_gains(ffn.layer_norm, f"{at}.post_attention_layernorm")
        read_states(ffn.linear_0, gains, f"{at}.mlp.gate_proj")
        read_states(ffn.linear_0_noact, gains, f"{at}.mlp.up_proj")
        write_states(ffn.linear_1, f"{at}.mlp.down_proj")


def _rotated(matrix: NDArray[np.float32], axis: int) -> NDArray[np.float32]:
    """The cosine transform is a rotation that is quick, and exists for a state of any width."""
    turned = dct(matrix, type=4, norm="ortho", axis=axis, overwrite_x=True)
    return np.ascontiguousarray(turned, dtype=np.float32)


def _quantize(layer: Any, matrix: NDArray[np.float32]) -> None:
    """Quantize to int8, with one scale for each row.

    CTranslate2 would do the same, but only once it held the whole model as floats.
    """
    largest = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
    layer.weight_scale = (127 / np.maximum(largest, 1e-30)).astype(np.float32)
    matrix *= layer.weight_scale[:, None]
    layer.weight = np.rint(matrix, out=matrix).astype(np.int8)
