"""The prompts that the server offers. They hold no data of the lab, so they are the same for every caller."""

import mcp_types as types
from mcp.shared.exceptions import MCPError

from hardware_mcp.model.errors import quoted
from hardware_mcp.onboarding.generator import agent_submission

_ARGUMENTS = {"name": "The new type's name.", "manual": "The manual's artifact id or path."}
_DESCRIPTION = "Draft a hardware type from an instrument's manual."


async def list_prompts(ctx: object, params: object) -> types.ListPromptsResult:
    arguments = [types.PromptArgument(name=name, description=text) for name, text in _ARGUMENTS.items()]
    prompt = types.Prompt(name=agent_submission.ACTION, description=_DESCRIPTION, arguments=arguments)
    return types.ListPromptsResult(prompts=[prompt])


async def get_prompt(ctx: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    if params.name != agent_submission.ACTION:
        raise MCPError(types.INVALID_PARAMS, f"There is no prompt {quoted(params.name)}.")
    given = {name: text for name, text in (params.arguments or {}).items() if name in _ARGUMENTS}
    lines = [
        agent_submission.PROMPT,
        *(f"The {name} is {quoted(text, 500)}." for name, text in given.items()),
    ]
    message = types.PromptMessage(role="user", content=types.TextContent(text="\n".join(lines)))
    return types.GetPromptResult(description=_DESCRIPTION, messages=[message])
