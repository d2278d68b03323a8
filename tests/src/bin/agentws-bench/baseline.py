"""The server to beat: three tools on the official Python SDK, tuned as far as its settings allow.

It has no sign-in and no sandbox. It serves its working folder on a free port, and prints its URL.
"""

import asyncio
import socket
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("baseline", log_level="CRITICAL")


@server.tool(structured_output=False)
async def read_file(file_path: str) -> str:
    lines = Path(file_path).read_text().splitlines()
    return "".join(f"{number}: {line}\n" for number, line in enumerate(lines, 1))


@server.tool(structured_output=False)
async def write_file(file_path: str, contents: str) -> str:
    return f"wrote {Path(file_path).write_text(contents)} characters"


@server.tool(structured_output=False)
async def run_command(command: str) -> str:
    process = await asyncio.create_subprocess_exec("bash", "-c", command, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    return output.decode()


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
app = server.streamable_http_app(json_response=True, stateless_http=True)
uvicorn.Server(uvicorn.Config(app, loop="uvloop", log_level="critical", access_log=False)).run([listener])
