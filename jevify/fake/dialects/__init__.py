"""The servers that the fake can imitate, by name."""

from collections.abc import Mapping
from types import MappingProxyType

from jevify.core.errors import InputError
from jevify.fake.dialects.base import Dialect
from jevify.fake.dialects.colibri import Colibri, Colibri16, ColibriInkling
from jevify.fake.dialects.dynamo import Dynamo, DynamoLostBatch
from jevify.fake.dialects.fireworks import Fireworks
from jevify.fake.dialects.llama_server import LlamaServer
from jevify.fake.dialects.lm_studio import LmStudio
from jevify.fake.dialects.mlx import Mlx
from jevify.fake.dialects.ollama import Ollama
from jevify.fake.dialects.openai import Azure, OpenAI, OpenAIReasoning
from jevify.fake.dialects.openrouter import OpenRouter
from jevify.fake.dialects.sglang import Sglang
from jevify.fake.dialects.tensorfold import TensorFold
from jevify.fake.dialects.tgi import Tgi
from jevify.fake.dialects.together import Together
from jevify.fake.dialects.vllm import Vllm

DIALECTS: Mapping[str, Dialect] = MappingProxyType(
    {
        "openai": OpenAI(),
        "tensorfold": TensorFold(),
        "vllm": Vllm(),
        "llama-server": LlamaServer(),
        "dynamo": Dynamo(),
        "dynamo-lost-batch": DynamoLostBatch(),
        "colibri": Colibri(),
        "colibri-inkling": ColibriInkling(),
        "colibri-1.6": Colibri16(),
        "sglang": Sglang(),
        "ollama": Ollama(),
        "mlx": Mlx(),
        "openrouter": OpenRouter(),
        "openai-reasoning": OpenAIReasoning(),
        "azure": Azure(),
        "together": Together(),
        "fireworks": Fireworks(),
        "tgi": Tgi(),
        "lm-studio": LmStudio(),
    }
)


def find_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"Unknown dialect {name!r}. Choose from: {', '.join(DIALECTS)}.")
    return DIALECTS[name]
