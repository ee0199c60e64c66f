"""The one way to a language model. It is given text and gives data: it has no tool, and reaches no device."""

from hardware_mcp.llm.model import Garbled, LanguageModel, configured

__all__ = ["Garbled", "LanguageModel", "configured"]
