"""An MCP server on standard streams, with one tool that doubles a number."""

import json
import os
import sys

with open("pids", "a") as pids:
    print(os.getpid(), file=pids)

for line in sys.stdin:
    message = json.loads(line)
    result: object
    if message["method"] == "initialize":
        about = {"name": "maths", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif message["method"] == "tools/list":
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
        result = {"tools": [{"name": "double", "description": "Doubles n.", "inputSchema": schema}]}
    elif message["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": str(2 * message["params"]["arguments"]["n"])}]}
    else:
        if "id" in message:
            error = {"code": -32601, "message": "no such method"}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}), flush=True)
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
