"""The recipe's schema, and which of its settings a proof depends on.

- Headers that are named like a key are no part of the proof. A query in the URL is kept, unless it
  looks like a key.
- The embedded engine reads `chat_template_kwargs` and `mm_processor_kwargs` from `extra_body`.
  Without the latter, it takes a picture as one tile.
- With `think_tokens`, a reasoning model's row is read after its reasoning, and a question fails if
  the budget runs out (the embedded engine ends the reasoning there instead). Any other model first
  writes that many tokens, and is then asked with that text.
"""

import re
import shlex
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from jevify.core.errors import DriftError, InputError, JevifyError
from jevify.core.flags import flag
from jevify.core.keys import short_digest
from jevify.recipe import secrets
from jevify.recipe.address import LOCAL, normalise_url, origin_of
from jevify.recipe.record import RECORD_VERSION, Block, LabelKind, Layout, Mode, Precision, Record
from jevify.recipe.trust import TRUST_VARIABLE, NamedUrl, Trust
from jevify.recipe.tunings import Tuning, Tunings
from jevify.recipe.weights import flattened

VERSION = 1
# Raise this with any change to the words in prompting/, since that changes answers.
PROMPT_VERSION = 1
MAX_CONCURRENCY = 1024
URL_VARIABLE = "JEVIFY_URL"

Failure = TypeVar("Failure", bound=JevifyError)


class Endpoint(Block):
    """Where the model is, and how it is called."""

    url: Annotated[str, AfterValidator(normalise_url)]
    model: str | None = None
    api_key_env: Annotated[str | None, AfterValidator(secrets.check_variable_name)] = None
    extra_body: dict[str, Any] = {}
    headers: dict[str, str] = {}
    timeout: float = Field(default=600, gt=0)
    retries: int = Field(default=5, ge=0, le=20)
    concurrency: int = Field(default=8, ge=1, le=MAX_CONCURRENCY)
    ca_bundle: str | None = None
    device: str | None = None
    dtype: Precision | None = None
    _trust: Trust = PrivateAttr(Trust())  # No file can set it.

    @model_validator(mode="before")
    @classmethod
    def _url_names_no_other_model(cls, data: Any) -> Any:
        """`probe` takes local:MODEL, but in a recipe only `model` says what is loaded."""
        url = str(data.get("url")).strip() if isinstance(data, dict) else ""
        if url.startswith(LOCAL) and url.removeprefix(LOCAL) not in ("", data.get("model")):
            raise ValueError(
                f'url names a model, which it cannot do in a recipe. Write url: "{LOCAL}" and '
                f"model: {url.removeprefix(LOCAL)}"
            )
        return data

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

    @model_validator(mode="after")
    def _check_the_engines_settings(self) -> Self:
        if (self.device or self.dtype) and not self.is_local:
            raise ValueError(
                "device and dtype are only for the embedded engine. Remove them, and set them "
                "where you start the server"
            )
        for name in ("chat_template_kwargs", "mm_processor_kwargs"):
            if self.is_local and not isinstance(self.extra_body.get(name), dict | None):
                raise ValueError(f"extra_body.{name} must be a mapping of keys to values")
        return self

    @property
    def is_local(self) -> bool:
        return self.url == LOCAL

    @property
    def keys(self) -> list[str]:
        """Values in the recipe itself that look like keys."""
        return list(secrets.secrets_in([self.headers, self.extra_body]))

    @property
    def holds_a_key(self) -> bool:
        """Whether one is written out, and not read from a variable."""
        return not all(map(secrets.VARIABLE.search, self.keys))

    @property
    def variables(self) -> list[str]:
        """Those whose values are sent with each request."""
        in_headers = secrets.VARIABLE.findall(" ".join(self.headers.values()))
        return list(dict.fromkeys(filter(None, [self.api_key_env, *in_headers])))

    def trusting(self, trust: Trust) -> Self:
        endpoint = self.but()
        endpoint._trust = trust
        return endpoint

    def require_trust(self) -> None:
        """Refuse to send a secret to an origin that the user has not named for it."""
        trust, origin = self._trust, origin_of(self.url)
        has_moved = bool(trust.home) and origin != trust.home
        withheld = [f"${name}" for name in trust.withheld(self.url, self.variables)]
        if has_moved and self.holds_a_key and origin not in trust.named:
            withheld.append("its key")
        if not withheld:
            return
        if has_moved:
            fix = (
                f"The address is from ${URL_VARIABLE}. Unset that, or give {flag('url', self.url)}"
            )
        else:
            probe = shlex.join(["jevify", "probe", self.url, "-r", trust.recipe])
            fix = f"If you trust that address, run `{probe}`"
        raise InputError(
            f"{trust.recipe} would send {' and '.join(withheld)} to {origin}, which you have not "
            f"allowed, so nothing was sent. {fix}. In CI, list the origin in ${TRUST_VARIABLE}.",
            code="untrusted_origin",
        )


class Prompting(Block):
    """How questions are worded for this model."""

    mode: Mode | None = None
    labels: LabelKind = "auto"
    prefill: str | None = None
    system: str | None = None
    layout: Layout = "state_first"
    think_tokens: int = Field(default=0, ge=0)
    max_image_edge: int | None = Field(default=None, ge=16)
    samples: int = Field(default=100, ge=10, le=10_000)


class Recipe(Block):
    """An endpoint, how to prompt it, and what was proven and tuned on it."""

    version: Literal[1] = 1
    endpoint: Endpoint
    prompt: Prompting = Field(default_factory=Prompting)
    probe: Record | None = None
    tuning: Tunings | None = None
    # For messages: its file, and the name that the user gave for it, if they gave one.
    _path: str = PrivateAttr("the recipe")
    _typed: str | None = PrivateAttr(None)

    def read_from(self, path: str, typed: str | None) -> Self:
        recipe = self.but()
        recipe._path, recipe._typed = path, typed
        return recipe

    @property
    def probe_command(self) -> str:
        return shlex.join(["jevify", "probe", *(("-r", self._typed) if self._typed else ())])

    def named_in(self, error: Failure) -> Failure:
        """The error, naming this recipe and its address if it is drift."""
        if not isinstance(error, DriftError):
            return error
        endpoint, fix = self.endpoint, f"re-run the probe ({self.probe_command})"
        server = "The embedded model" if endpoint.is_local else f"The server at {endpoint.url}"
        if self.probe and "endpoint.url" in self._edited(self.probe):
            return error.advising(
                f"{server} does not match {self._path}, which was probed at another address. "
                f"Check the address or, if you meant to use another model, {fix}."
            )
        return error.advising(
            f"{server} no longer matches {self._path}. Restore it or, if the change is intended, "
            f"{fix}."
        )

    def with_concurrency(self, most: int | None) -> Self:
        if most is not None and (type(most) is not int or not 1 <= most <= MAX_CONCURRENCY):
            raise InputError(
                f"{flag('concurrency')} must be from 1 to {MAX_CONCURRENCY}, not {most}."
            )
        return self.but(endpoint=self.endpoint.but(concurrency=most)) if most else self

    def at(self, url: str) -> Self:
        """The same model at another address."""
        try:
            moved = self.endpoint.but(url=normalise_url(url))
        except ValueError as error:
            raise InputError(f"{flag('url')} or ${URL_VARIABLE}: {error}.") from None
        if moved.is_local or self.endpoint.is_local:
            raise InputError(
                f"{flag('url')} or ${URL_VARIABLE} can only move a recipe from one server to "
                "another, and the embedded engine is not a server. Unset it, or make a separate "
                "recipe for that address, even if `jevify serve` runs there: "
                "jevify probe URL -r other.yaml"
            )
        if isinstance(url, NamedUrl):
            moved = moved.trusting(moved._trust.naming(url))
        return self.but(endpoint=moved)

    def settings(self, version: int = RECORD_VERSION) -> dict[str, str]:
        """A digest of each setting that a proof depends on, as a record of `version` has it."""
        names = secrets.SECRET_NAME if version > 1 else secrets.SECRET_NAME_1
        values = {
            "endpoint.url": self.endpoint.url,
            "endpoint.model": self.endpoint.model,
            "endpoint.extra_body": secrets.without_secrets(self.endpoint.extra_body, names),
            "endpoint.headers": secrets.without_secrets(self.endpoint.headers, names),
            "endpoint.dtype": self.endpoint.dtype,
            "prompt.prefill": self.prompt.prefill,
            "prompt.system": self.prompt.system,
            "prompt.think_tokens": self.prompt.think_tokens,
        }
        return {name: short_digest(value) for name, value in values.items() if value or value == ""}

    def proven(self) -> Record:
        """The record, if it holds for the settings as they are now."""
        record = self.probe
        if record is None:
            raise InputError(
                f"The recipe has not been probed. Run: {self.probe_command}", code="not_probed"
            )
        edited = [name for name in self._edited(record) if name != "endpoint.url"]
        if self.prompt.mode not in (None, record.mode):
            edited.append("prompt.mode")
        if edited:
            raise InputError(
                f"{' and '.join(edited)} changed after the probe, so its findings may no longer "
                f"hold. To test the new setting, re-run the probe ({self.probe_command}).",
                code="not_probed",
            )
        frame = record.proof.frame
        if frame and record.prompt_rows_after_answer != len(frame.tail):
            raise self.named_in(
                DriftError(
                    f"probe.prompt_rows_after_answer is {record.prompt_rows_after_answer}, "
                    f"but {len(frame.tail)} rows were seen after the answer"
                )
            )
        return record

    @property
    def has_moved(self) -> bool:
        """Whether the URL differs from the one that was probed."""
        return "endpoint.url" in self._edited(self.proven())

    def identity(self) -> dict[str, Any]:
        """What affects answers, apart from the weights and the tuning."""
        record = self.proven()
        parts: dict[str, Any] = self.settings(record.version)
        del parts["endpoint.url"]
        parts.pop("prompt.prefill", None)
        own = self.prompt.model_dump(include={"labels", "layout", "max_image_edge", "samples"})
        if record.proof.padding:
            parts["probe.padding"] = record.proof.padding
        if record.proof.served_recipe:
            parts["probe.served_recipe"] = record.proof.served_recipe
        return parts | {
            **{f"prompt.{name}": value for name, value in own.items()},
            "endpoint.model": record.model,
            "prompt_version": PROMPT_VERSION,
            "probe.rung": record.rung,
            "probe.mode": record.mode,
            "probe.prefill": record.prefill,
            "probe.thinking_switch": record.thinking_switch,
        }

    def is_current(self, tuning: Tuning, same_model: bool = False) -> bool:
        """Whether a tuning was made for these settings and these weights."""
        is_alike = tuning.identity == short_digest(self.identity())
        return is_alike and self.proven().weights.match(flattened(tuning.canaries), same_model)

    def public(self) -> dict[str, Any]:
        """The recipe as data that may be written anywhere."""
        endpoint = self.endpoint.but(
            headers=dict.fromkeys(self.endpoint.headers, secrets.HIDDEN),
            extra_body=secrets.without_secrets(self.endpoint.extra_body),
        )
        data = self.but(endpoint=endpoint).model_dump(mode="json", exclude_defaults=True)
        return {"version": VERSION, **data}

    def _edited(self, record: Record) -> list[str]:
        now = self.settings(record.version)
        return [
            name for name in now | record.settings if now.get(name) != record.settings.get(name)
        ]
