"""The one way to a language model. It is given text and gives data: it has no tool, and reaches no device."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.lab import ModelSettings
from hardware_mcp.model.secrets import scrub

if TYPE_CHECKING:
    from pydantic_ai.models import Model

_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_HINT = "Nothing was started. See `model` in lab.yaml."


class Garbled(Exception):
    """The model answered, but not with a whole JSON object. It may be asked again."""


def configured(settings: ModelSettings | None, lab: Path) -> LanguageModel:
    if settings is None:
        line = "No model is set: add `model: {name: PROVIDER:MODEL}` to lab.yaml, then run `hwmcp apply`."
        raise Refused("unavailable", line, hint="")
    try:
        key = settings.key.reveal(lab) if settings.key else None
    except Refused as refusal:
        raise Refused(refusal.code, refusal.message, hint="Provide it where you run this command.") from None
    return LanguageModel(settings, key)


class LanguageModel:
    """The model that lab.yaml names, through pydantic-ai."""

    def __init__(self, settings: ModelSettings, key: str | None) -> None:
        self._settings, self._key = settings, key
        self.attempts = settings.attempts
        """How often it may be asked for one thing."""

    def reply(self, instructions: str, turns: Sequence[str], schema: Json, png: bytes | None = None) -> Json:
        """`turns` are ours and the model's by turns, and end with ours. The reply may break the schema.

        `png` is a picture that goes with the last turn.
        Raises Garbled, or Refused if the model is down or slow.
        """
        try:
            return asyncio.run(self._reply(instructions, turns, schema, png))
        except ImportError as error:
            message = f"A library for this model is missing: {error}"
            raise Refused("unavailable", message, hint="Install hardware-mcp with its extra `llm`.") from None
        except TimeoutError:
            raise self._failed(f"gave no answer within {self._settings.timeout_s:g} s") from None
        except Garbled:
            raise
        except Exception as error:  # Each provider's library has errors of its own.
            raise self._failed(f"cannot be used: {quoted(scrub(str(error)), 400)}") from None

    def _failed(self, how: str) -> Refused:
        return Refused("unavailable", f"The model {self._settings.name} {how}.", hint=_HINT)

    async def _reply(self, instructions: str, turns: Sequence[str], schema: Json, png: bytes | None) -> Json:
        import pydantic_ai as ai

        ai.BANNER_ENABLED = False
        shape = ai.StructuredDict(schema, name="reply")
        # Local servers hold a model to a schema, while many of their models cannot call a tool.
        output: Any = ai.NativeOutput(shape, strict=False) if self._settings.url else shape
        history = [
            ai.ModelResponse([ai.TextPart(text)]) if index % 2 else ai.ModelRequest([ai.UserPromptPart(text)])
            for index, text in enumerate(turns[:-1])
        ]
        last: Any = [turns[-1], ai.BinaryContent(png, media_type="image/png")] if png else turns[-1]
        # Left alone, a provider's client gives up after ten minutes and asks again.
        options = ai.ModelSettings(max_tokens=self._settings.max_tokens, timeout=self._settings.timeout_s + 1)
        try:
            async with self._model() as model:
                agent = ai.Agent(model, instructions=instructions, output_type=output, retries=0)
                async with asyncio.timeout(self._settings.timeout_s), agent:
                    result = await agent.run(last, message_history=history, model_settings=options)
        except ai.UnexpectedModelBehavior:
            raise Garbled from None
        return dict(result.output)

    @asynccontextmanager
    async def _model(self) -> AsyncIterator[Model]:
        import httpx2
        from pydantic_ai.models import infer_model
        from pydantic_ai.providers import infer_provider_class

        name, url = self._settings.name, self._settings.url
        # With no key at all, the library would send OPENAI_API_KEY to that server.
        keys = {"base_url": url, "api_key": self._key or "none"} if url else {"api_key": self._key}
        options: dict[str, str | httpx2.AsyncClient] = {key: value for key, value in keys.items() if value}
        async with AsyncExitStack() as stack:
            # The system's proxy would get the request even for a server on this computer.
            if url and httpx2.URL(url).host in _THIS_COMPUTER:
                options["http_client"] = await stack.enter_async_context(httpx2.AsyncClient(trust_env=False))
            yield infer_model(
                f"openai-chat:{name}" if url else name,
                lambda provider: infer_provider_class(provider)(**options),
            )
