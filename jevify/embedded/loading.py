"""A model and its processor, by hub name or folder."""

import os
from pathlib import Path
from typing import Any

from jevify.core.display import shorten
from jevify.core.errors import InputError, missing_extra


def load(name: str, device_name: str | None, dtype: str | None) -> tuple[Any, Any]:
    """The model, and its processor (for a text model, its tokenizer)."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        import torch
        import transformers
    except ImportError:
        raise missing_extra("local", "The embedded engine") from None
    transformers.utils.logging.disable_progress_bar()
    device = _device(torch, device_name)
    # Half precision is slow on most CPUs, and coarse.
    dtype = dtype or ("float32" if device.type == "cpu" else "auto")
    try:
        try:
            model, processor = _load(transformers, name, dtype, local_files_only=True)
        except (OSError, ValueError):
            if Path(name).is_dir():
                raise
            transformers.utils.logging.enable_progress_bar()
            model, processor = _load(transformers, name, dtype, local_files_only=False)
    except InputError:
        raise
    except Exception as error:  # The hub, safetensors and each model raise their own kinds.
        raise InputError(
            f"The model {name} cannot be loaded: {shorten(str(error), 240)} "
            "Check the hub name or the folder."
        ) from None
    try:
        return model.to(device).eval(), processor
    except torch.OutOfMemoryError:
        raise InputError(
            f"The model {name} does not fit on {device} in {dtype}. Set endpoint.dtype to "
            "bfloat16, or endpoint.device to cpu."
        ) from None


def _device(torch: Any, name: str | None) -> Any:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except Exception as error:  # Each backend raises its own kind.
        raise InputError(
            f"endpoint.device is {name!r}, which torch cannot use here "
            f"({shorten(str(error), 120)}). Name another, or leave it out."
        ) from None


def _load(transformers: Any, name: str, dtype: Any, *, local_files_only: bool) -> tuple[Any, Any]:
    options = {"local_files_only": local_files_only, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **options)
    if config.is_encoder_decoder:
        raise InputError(
            f"{name} is an encoder-decoder model, which the embedded engine cannot read. "
            "Choose a decoder-only model."
        )
    if hasattr(config, "vision_config"):
        model_kind, processor_kind = "AutoModelForImageTextToText", "AutoProcessor"
    else:
        model_kind, processor_kind = "AutoModelForCausalLM", "AutoTokenizer"
    processor = getattr(transformers, processor_kind).from_pretrained(name, **options)
    model, report = getattr(transformers, model_kind).from_pretrained(
        name, dtype=dtype, output_loading_info=True, **options
    )
    if missing := report["missing_keys"]:
        # transformers would fill these with random numbers.
        raise ValueError(f"its files lack {len(missing)} weights, such as {min(missing)}.")
    return model, processor


def one_tile_options(processor: Any) -> dict[str, Any]:
    """Empty for a model that does not tile. Tiling multiplies an image's tokens by ten or more."""
    images = getattr(processor, "image_processor", None)
    size = getattr(images, "max_image_size", None)
    if not (size and getattr(images, "do_image_splitting", False)):
        return {}
    return {"do_image_splitting": False, "size": dict(size)}


def set_image_options(processor: Any, options: dict[str, Any]) -> None:
    images = getattr(processor, "image_processor", None)
    for option, value in options.items() if images else ():
        if not hasattr(images, option):
            raise InputError(
                f"This model's image processor has no setting {option!r}. Correct it under "
                "mm_processor_kwargs in the recipe."
            )
        setattr(images, option, value)
