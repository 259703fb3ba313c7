"""Put test models in a folder, with GGUF files of them for llama-server.

usage: python scripts/fetch_models.py FOLDER [NAME...]

Without names, it fetches the two small models. One that cannot be downloaded is reported and left
out, so that only its tests are skipped. One that cannot be converted is an error.
"""

import shutil
import subprocess
import sys
from multiprocessing import Pool, TimeoutError
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from filelock import FileLock

FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja"]
SECONDS_TO_ANSWER = 20


class Model(NamedTuple):
    name: str
    gguf: str
    converter_flags: tuple[str, ...] = ()
    seconds_to_download: int = 240
    gguf_only: bool = False

    @property
    def hub_name(self) -> str:
        return f"HuggingFaceTB/{self.name}"


TEXT = Model("SmolLM2-135M-Instruct", "smollm2-f32.gguf")
LARGER = Model("SmolLM2-360M-Instruct", "smollm2-360m-f32.gguf")  # for benchmarks
VISION = Model("SmolVLM-256M-Instruct", "smolvlm-f32.gguf", ("--image-edge", "512"))
REASONING = Model(
    "SmolLM3-3B", "smollm3-f16.gguf", ("--type", "f16"), seconds_to_download=1200, gguf_only=True
)
MODELS = {model.name: model for model in (TEXT, LARGER, VISION, REASONING)}


def cached_snapshot(model: Model) -> Path | None:
    """The model's folder in the hub's cache, if all of its files are there."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model.hub_name, allow_patterns=FILES, local_files_only=True))
    except OSError:
        return None


def download(model: Model) -> str | None:
    """Fill the hub's cache. Returns what went wrong, if anything did."""
    from huggingface_hub import model_info, snapshot_download

    try:
        # A download's own first request has no timeout.
        model_info(model.hub_name, timeout=SECONDS_TO_ANSWER)
        snapshot_download(model.hub_name, allow_patterns=FILES)
    except Exception as error:  # The hub's client and its transports each raise their own kinds.
        return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return None


def download_in_time(model: Model) -> str | None:
    with Pool(1) as pool:
        try:
            return pool.apply_async(download, (model,)).get(model.seconds_to_download)
        except TimeoutError:
            return f"it took more than {model.seconds_to_download} s"


def convert(model: Model, source: Path, folder: Path) -> None:
    """The GGUF file appears last and whole, so it marks a model as ready."""
    if not model.gguf_only:
        source = shutil.copytree(source, folder / model.name, dirs_exist_ok=True)
    converter = Path(__file__).with_name("to_gguf.py")
    with TemporaryDirectory(dir=folder) as scratch:
        out = Path(scratch, model.gguf)
        subprocess.run([sys.executable, converter, source, out, *model.converter_flags], check=True)
        for projector in Path(scratch).glob("mmproj-*"):
            projector.replace(folder / projector.name)
        out.replace(folder / model.gguf)


def fetch(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{model.name}.lock"):  # Each of pytest's workers may come here.
        if not cached_snapshot(model) and (problem := download_in_time(model)):
            print(f"{model.hub_name} could not be downloaded ({problem}).", flush=True)
        elif not (folder / model.gguf).exists():
            convert(model, cached_snapshot(model), folder)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not MODELS.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nThe names are {', '.join(MODELS)}.")
    for name in sys.argv[2:] or (TEXT.name, VISION.name):
        fetch(MODELS[name], Path(sys.argv[1]))
