"""An MCP server whose one tool is on the last of so many pages, and breaks its own output schema."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"level": {"type": "number"}}}
TOOL = {"name": "status", "inputSchema": {"type": "object"}, "outputSchema": SCHEMA}
for request in map(json.loads, sys.stdin):
    page = int(request.get("params", {}).get("cursor") or 1)
    result = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "paging", "version": "1"},
        },
        "tools/list": {"tools": [], "nextCursor": str(page + 1)}
        if page < int(sys.argv[1])
        else {"tools": [TOOL]},
        "tools/call": {"content": [], "structuredContent": {"level": "high"}},
    }.get(request["method"])
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
