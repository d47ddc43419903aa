"""transformers models from their config alone, on the meta device, and the arguments of their forward."""

import inspect
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from profiler._results.text import optional
from profiler._zoo.models import sample_shape

_TOKENS = 512
_ORDINARY_TOKEN = 5  # the first few are often padding and other marks
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_IMAGE_SIDE = 224


def build(source: str, dtype: torch.dtype | None) -> Any:
    """The architecture that the config names, in the config's dtype unless one is given."""
    config = _config(source.removeprefix("hf:"))
    if getattr(config, "quantization_config", None):
        warnings.warn(f"{source} is counted without the quantisation that its config asks for", stacklevel=2)
    # A config may name kernels that need a GPU or a download; None picks PyTorch's own.
    options = {"dtype": dtype or config.dtype or torch.float32, "attn_implementation": None}
    with torch.device("meta"):
        return _architecture(config)._from_config(config, **options)


def _config(name: str) -> Any:
    """From a folder, a config.json or the hub. Code that comes with a model is never run."""
    if not name:
        raise ValueError("name a model after hf:, as in hf:ORG/NAME or hf:FOLDER")
    path = Path(name).expanduser()
    if path.is_dir() and not (path / "config.json").is_file():
        raise FileNotFoundError(f"the folder {name!r} has no config.json")
    if not path.exists() and (not _HUB_NAME.fullmatch(name) or name.endswith(".json")):
        raise FileNotFoundError(f"there is no folder or file {name!r}")
    read = optional("transformers", "hf").AutoConfig.from_pretrained
    try:
        return read(str(path) if path.exists() else name, trust_remote_code=False)
    except OSError as error:
        if path.exists():
            raise
        raise FileNotFoundError(f"there is no folder {name!r}, and the hub gave no config for it: {error}") from error
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise ValueError(f"{name} needs code of its own, which hf: never runs; build it in file.py:factory") from error


def _architecture(config: Any) -> Any:
    transformers = optional("transformers", "hf")
    if config.architectures:
        name = config.architectures[0]
        if not hasattr(transformers, name):
            raise ValueError(f"the config names {name!r}, which transformers {transformers.__version__} does not have")
        return getattr(transformers, name)
    # A config that was saved without its model names none. Encoders such as BERT have a causal class too.
    kind = type(config)
    if config.is_encoder_decoder and kind in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        return transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[kind]
    is_encoder = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_encoder and not config.is_encoder_decoder:
        return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[kind]
    return transformers.MODEL_MAPPING[kind]


def sample(model: Any, size: tuple[int, ...] | None, tokens: int | None) -> tuple[int, ...]:
    """The shape of one sample of the model's main input."""
    kind, main = type(model).__name__, model.main_input_name
    if main == "input_ids":
        if size is not None and tokens is None:
            raise ValueError(f"{kind} takes tokens: give their number (--tokens), not an input size")
        return (_length(model, tokens),)
    if tokens is not None and size is None and not model.config.is_encoder_decoder:
        raise ValueError(f"{kind} takes {main}, not tokens: leave --tokens out, or give --input too")
    config = model.config
    if main == "pixel_values":
        side = getattr(config, "image_size", None) or _IMAGE_SIDE
        frames = (config.num_frames,) if hasattr(config, "num_frames") else ()
        sides = (side, side) if isinstance(side, int) else tuple(side)
        return sample_shape((*frames, getattr(config, "num_channels", 3), *sides), size)
    if size is None:
        raise ValueError(f"{kind} takes {main}: give the shape of one sample (--input)")
    return size


def _length(model: Any, tokens: int | None) -> int:
    """The number of tokens. Without values, nothing else would notice a position past the end of a learned table."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    is_learned = any(
        isinstance(module, nn.Embedding) and re.search("pos|wpe", name) and module.num_embeddings >= limit > 0
        for name, module in model.named_modules()
    )
    if tokens is None:
        return min(_TOKENS, limit) if is_learned else _TOKENS
    if is_learned and tokens > limit:
        raise ValueError(f"{type(model).__name__} has positions for {limit} tokens, not {tokens}")
    return tokens


def arguments(model: Any, shape: tuple[int, ...], tokens: int | None, train: bool) -> dict[str, Any]:
    """The forward's keyword arguments."""
    main, accepted = model.main_input_name, inspect.signature(model.forward).parameters
    given: dict[str, Any] = {
        main: token_ids(model, *shape) if main == "input_ids" else torch.empty(shape, dtype=model.dtype, device="meta")
    }
    if model.config.is_encoder_decoder and "decoder_input_ids" in accepted:
        given["decoder_input_ids"] = token_ids(model, shape[0], _length(model, tokens))
    if train:
        targets = _targets(model, shape[0], given.get("decoder_input_ids", given.get("input_ids")))
        given |= {name: value for name, value in (targets | {"use_cache": False}).items() if name in accepted}
    return given


def token_ids(model: Any, *shape: int) -> Tensor:
    """They have values, since models look at them for padding and, to classify a text, for its end."""
    ids = torch.full(shape, _ORDINARY_TOKEN, device="cpu")
    if isinstance(end := getattr(model.config, "eos_token_id", None), int):
        ids[..., -1] = end
    return ids


def _targets(model: Any, batch: int, text: Tensor | None) -> dict[str, Any]:
    """What makes the model compute its own loss, under each name that such a model may have for it."""
    kind = type(model).__name__
    for_each_sample = torch.zeros(batch, dtype=torch.long, device="meta")
    if "Classification" in kind and not re.search("(Token|Frame)Classification", kind):
        config = model.config
        if config.num_labels == 1 or config.problem_type in ("regression", "multi_label_classification"):
            return {"labels": torch.zeros(batch, config.num_labels, dtype=model.dtype, device="meta")}
        return {"labels": for_each_sample}
    if text is None:
        return {}
    others = dict.fromkeys(("start_positions", "end_positions", "next_sentence_label"), for_each_sample)
    return {"labels": text.to("meta"), **others}
