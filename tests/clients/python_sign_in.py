"""The official Python client, given only the URL, registers, signs in from a browser, calls and refreshes."""

import asyncio
import os
import subprocess
import unittest

from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp

CALL_SECONDS = 90
# The port is that of browser.ts.
REDIRECT_URI = "http://127.0.0.1:30099/{issuer_hash}/callback"


class SignIn(unittest.TestCase):
    def test_from_the_url_alone(self) -> None:
        asyncio.run(self.sign_in_and_refresh())

    async def sign_in_and_refresh(self) -> None:
        url = os.environ["AGENTWS_URL"] + "?results=records"
        app = OAuthApp("The Python client", store=InMemoryOAuthStore(), redirect_uri=REDIRECT_URI)
        auth = app.auth(url, user_id="me")
        request = await auth.start_authorization(session_id="browser")
        callback = subprocess.check_output(["node", "browser.ts", request.url, os.environ["SIGN_IN_AS"]], text=True)
        await app.finish_authorization(callback.strip(), user_id="me", session_id="browser")

        async with Client(url, auth=auth, read_timeout_seconds=CALL_SECONDS) as client:
            first = await auth.get_access_token()
            for refreshed in (False, True):
                ran = await client.call_tool("run_command", {"command": "id -u"})
                self.assertFalse(ran.is_error, ran.content)
                self.assertEqual(ran.structured_content["stdout"], "1000\n")
                self.assertEqual(await auth.get_access_token() != first, refreshed)
                await auth.refresh()


if __name__ == "__main__":
    unittest.main(verbosity=2)
