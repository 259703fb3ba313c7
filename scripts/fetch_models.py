"""Put the two test models in a folder, with GGUF files of them for llama-server.

usage: python scripts/fetch_models.py FOLDER
"""

import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

MODELS = {
    "SmolLM2-135M-Instruct": ["smollm2-f32.gguf"],
    "SmolVLM-256M-Instruct": ["smolvlm-f32.gguf", "--image-edge", "512"],
}


def main(folder: Path) -> None:
    patterns = ["*.json", "*.safetensors", "*.txt", "*.jinja"]
    for name, (gguf, *options) in MODELS.items():
        snapshot = snapshot_download(f"HuggingFaceTB/{name}", allow_patterns=patterns)
        if not (folder / gguf).exists():
            shutil.copytree(snapshot, folder / name, dirs_exist_ok=True)
            converter = Path(__file__).with_name("to_gguf.py")
            command = [sys.executable, converter, folder / name, folder / gguf, *options]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
