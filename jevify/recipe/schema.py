"""The recipe's schema, and which of its settings a proof depends on."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator

from jevify.core.errors import DriftError, InputError
from jevify.recipe.address import LOCAL, normalise_url
from jevify.recipe.record import Block, LabelKind, Layout, Mode, Record, Tuning

VERSION = 1
# Raise this with any change to the words in prompting/, since that changes answers.
PROMPT_VERSION = 1

_SECRET_NAME = re.compile(r"auth|key|token$|secret|cookie|password", re.IGNORECASE)


class Endpoint(Block):
    url: Annotated[str, AfterValidator(normalise_url)]
    model: str | None = None
    api_key_env: str | None = None
    extra_body: dict[str, Any] = {}
    headers: dict[str, str] = {}
    timeout: float = Field(default=600, gt=0)
    retries: int = Field(default=5, ge=0, le=20)
    concurrency: int = Field(default=8, ge=1, le=1024)
    ca_bundle: str | None = None

    @field_validator("api_key_env")
    @classmethod
    def check_variable_name(cls, name: str | None) -> str | None:
        looks_like_key = (
            name and len(name) > 19 and re.search(r"[a-z].*[\dA-Z]|[\dA-Z].*[a-z]", name)
        )
        if name and (looks_like_key or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
            raise ValueError("give the name of the variable that holds the key, not the key")
        return name

    @field_validator("model")
    @classmethod
    def _empty_is_unset(cls, name: str | None) -> str | None:
        return name or None

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value):
                raise ValueError(f"the header {name!r} must be one line of ASCII")
        return {name: value.strip() for name, value in headers.items()}

    @property
    def is_local(self) -> bool:
        return self.url == LOCAL

    @property
    def secrets(self) -> list[str]:
        """Values in the recipe itself that look like keys."""
        return _secrets_in([self.headers, self.extra_body])


class Prompting(Block):
    mode: Mode | None = None
    labels: LabelKind = "auto"
    prefill: str | None = None
    system: str | None = None
    layout: Layout = "state_first"
    think_tokens: int = Field(default=0, ge=0)
    max_image_edge: int | None = Field(default=None, ge=16)
    samples: int = Field(default=100, ge=10, le=10_000)


class Recipe(Block):
    version: Literal[1] = 1
    endpoint: Endpoint
    prompt: Prompting = Field(default_factory=Prompting)
    probe: Record | None = None
    tuning: Tuning | None = None

    def with_concurrency(self, most: int | None) -> Self:
        return self.but(endpoint=self.endpoint.but(concurrency=most)) if most else self

    def settings(self) -> dict[str, str]:
        """A digest of each setting that a proof depends on."""
        values = {
            "endpoint.url": self.endpoint.url,
            "endpoint.model": self.endpoint.model,
            "endpoint.extra_body": without_secrets(self.endpoint.extra_body),
            "endpoint.headers": without_secrets(self.endpoint.headers),
            "prompt.prefill": self.prompt.prefill,
            "prompt.system": self.prompt.system,
            "prompt.think_tokens": self.prompt.think_tokens,
        }
        return {name: digest(value) for name, value in values.items() if value or value == ""}

    def proven(self) -> Record:
        """The record, if it holds for the settings as they are now."""
        record = self.probe
        if record is None:
            raise InputError("The recipe has not been probed. Run: jevify probe")
        edited = [name for name in self._edited(record) if name != "endpoint.url"]
        if self.prompt.mode not in (None, record.mode):
            edited.append("prompt.mode")
        if edited:
            raise InputError(
                f"{' and '.join(edited)} changed after the probe, and the proof depends on it. "
                "To prove the new setting, re-run the probe (jevify probe)."
            )
        frame = record.proof.frame
        if frame and record.prompt_rows_after_answer != len(frame.tail):
            raise DriftError(
                f"probe.prompt_rows_after_answer is {record.prompt_rows_after_answer}, "
                f"but {len(frame.tail)} rows were seen after the answer"
            )
        return record

    @property
    def has_moved(self) -> bool:
        """Whether the URL is another than the one that was probed."""
        return "endpoint.url" in self._edited(self.proven())

    def identity(self) -> dict[str, Any]:
        """What affects answers, apart from the weights and the tuning."""
        record = self.proven()
        parts: dict[str, Any] = self.settings()
        del parts["endpoint.url"]
        parts.pop("prompt.prefill", None)
        own = self.prompt.model_dump(include={"labels", "layout", "max_image_edge", "samples"})
        return parts | {
            **{f"prompt.{name}": value for name, value in own.items()},
            "endpoint.model": record.model,
            "prompt_version": PROMPT_VERSION,
            "probe.rung": record.rung,
            "probe.mode": record.mode,
            "probe.prefill": record.prefill,
            "probe.thinking_switch": record.thinking_switch,
        }

    def valid_tuning(self) -> Tuning | None:
        """The tuning, unless it was made for other settings or other weights."""
        tuning = self.tuning
        if tuning is None or tuning.identity != digest(self.identity()):
            return None
        return None if self.proven().moved_canary(tuning.canaries) else tuning

    def public(self) -> dict[str, Any]:
        """The recipe as data that may be written anywhere."""
        endpoint = self.endpoint.but(
            headers=without_secrets(self.endpoint.headers),
            extra_body=without_secrets(self.endpoint.extra_body),
        )
        data = self.but(endpoint=endpoint).model_dump(mode="json", exclude_defaults=True)
        return {"version": VERSION, **data}

    def _edited(self, record: Record) -> list[str]:
        now = self.settings()
        return [
            name for name in now | record.settings if now.get(name) != record.settings.get(name)
        ]


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    # The letter keeps YAML from reading a digest as a number.
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:11]


def _is_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_SECRET_NAME.search(name))


def without_secrets(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: without_secrets(v) for key, v in data.items() if not _is_secret(key, v)}
    return list(map(without_secrets, data)) if isinstance(data, list) else data


def _secrets_in(data: Any) -> list[str]:
    entries = data.items() if isinstance(data, dict) else (("", item) for item in data)
    found = []
    for name, value in entries:
        if _is_secret(name, value):
            found.append(value)
        elif isinstance(value, dict | list):
            found += _secrets_in(value)
    return found
