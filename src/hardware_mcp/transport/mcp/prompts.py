"""The prompts that the server offers. They hold no data of the lab, so they are the same for every caller."""

import mcp_types as types
from mcp.shared.exceptions import MCPError

from hardware_mcp.model.errors import quoted
from hardware_mcp.onboarding.generating import handing_in

_ARGUMENTS = {"name": "The new type's name.", "manual": "The manual's artifact id or path."}
_DESCRIPTION = "Draft a hardware type from an instrument's manual."


async def list_prompts(ctx: object, params: object) -> types.ListPromptsResult:
    arguments = [types.PromptArgument(name=name, description=text) for name, text in _ARGUMENTS.items()]
    prompt = types.Prompt(name=handing_in.ACTION, description=_DESCRIPTION, arguments=arguments)
    return types.ListPromptsResult(prompts=[prompt])


async def get_prompt(ctx: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    if params.name != handing_in.ACTION:
        raise MCPError(types.INVALID_PARAMS, f"There is no prompt {quoted(params.name)}.")
    given = {name: text for name, text in (params.arguments or {}).items() if name in _ARGUMENTS}
    lines = [handing_in.PROMPT, *(f"The {name} is {quoted(text, 500)}." for name, text in given.items())]
    message = types.PromptMessage(role="user", content=types.TextContent(text="\n".join(lines)))
    return types.GetPromptResult(description=_DESCRIPTION, messages=[message])
