"""The official Python client lists tools, writes a file and runs it, with and without the older handshake."""

import asyncio
import os
import secrets
import unittest

from mcp import Client
from mcp.client.oauth import BearerAuth

CALL_SECONDS = 90


class OfficialClient(unittest.TestCase):
    def test_newest_revision(self) -> None:
        asyncio.run(self.write_and_run("auto", "2026-07-28"))

    def test_handshake_revision(self) -> None:
        asyncio.run(self.write_and_run("legacy", "2025-11-25"))

    async def write_and_run(self, mode: str, revision: str) -> None:
        # The test cluster has no ingress to end TLS.
        auth = BearerAuth(os.environ["AGENTWS_TOKEN"], allow_insecure_http=True)
        url = os.environ["AGENTWS_URL"] + "?results=records"
        async with Client(url, auth=auth, mode=mode, read_timeout_seconds=CALL_SECONDS) as client:
            self.assertEqual(client.protocol_version, revision)
            names = {tool.name for tool in (await client.list_tools()).tools}
            self.assertLessEqual({"read_file", "write_file", "list_files", "run_command"}, names)

            # The workspace outlives the test, so an earlier run's file must not be able to pass it.
            nonce = secrets.token_hex(8)
            script = (
                f'import os, sys\nprint("{nonce} é", os.getuid())\nprint("warning", file=sys.stderr)\nsys.exit(3)\n'
            )
            written = await client.call_tool("write_file", {"file_path": "from_python.py", "contents": script})
            self.assertFalse(written.is_error, written.content)

            ran = await client.call_tool("run_command", {"command": "python3 from_python.py"})
            self.assertFalse(ran.is_error, ran.content)
            result = [ran.structured_content[key] for key in ("exit_code", "stdout", "stderr")]
            self.assertEqual(result, [3, f"{nonce} é 1000\n", "warning\n"])


if __name__ == "__main__":
    unittest.main(verbosity=2)
