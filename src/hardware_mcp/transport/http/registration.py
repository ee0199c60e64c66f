"""`POST /join`: a bench registers itself. Its bearer token is the one-time code."""

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from hardware_mcp.api.federation_port import JoinRequest, invalid_invitation
from hardware_mcp.api.messages import decode
from hardware_mcp.api.service import Service
from hardware_mcp.model.errors import Refused
from hardware_mcp.transport.http.api import status_of
from hardware_mcp.transport.http.guard import read_body, respond


async def join(service: Service, request: Request) -> Response:
    code = request.headers.get("authorization", "").partition(" ")[2]
    try:
        if service.federation is None:
            raise invalid_invitation()
        await service.federation.registration.require_invitation(code)
        body = JoinRequest.model_validate(decode(await read_body(request)))
        answer = (await service.federation.registration.join(code, body)).to_json()
    except ValidationError as invalid:
        error = invalid.errors()[0]
        message = f"{error['loc'][0]}: {error['msg'].removeprefix('Value error, ')}."
        answer = Refused("invalid_argument", message, hint="The code is still good.").answer()
    except Refused as refusal:
        answer = refusal.answer()
    return respond(status_of(answer), answer)
