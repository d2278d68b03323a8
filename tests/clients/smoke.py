"""Starts `agentws local`, and tries files, commands and a terminal. It needs only Python, so it runs on any system.

Usage: smoke.py PATH_TO_AGENTWS
"""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60


def call(url: str, tool: str, **arguments: object) -> Any:
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}?results=records", json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["result"]


def eventually(what: str, is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


def check(url: str, root: Path) -> None:
    def works(tool: str, **arguments: object) -> Any:
        result = call(url, tool, **arguments)
        assert not result.get("isError"), result
        return result.get("structuredContent") or result["content"][0]["text"]

    for contents in ["first", "second"]:
        works("write_file", file_path="folder/file.txt", contents=contents)
    assert (root / "folder/file.txt").read_text() == "second"
    assert "file.txt" in works("list_files", path="folder")
    assert call(url, "read_file", file_path="../state/format")["isError"]

    # Each of these lines means the same to bash and to PowerShell.
    ran = works("run_command", command="cat folder/file.txt; exit 3")
    assert (ran["stdout"].strip(), ran["exit_code"]) == ("second", 3), ran
    process = works("start_process", command="sleep 600")["process_id"]
    works("stop_process", process_id=process)
    assert not works("get_process_output", process_id=process)["running"]

    terminal = works("terminal_open")["session_id"]
    works("terminal_write", session_id=terminal, data="echo typed > typed.txt", append_newline=True)
    eventually("the terminal to run a line", (root / "typed.txt").exists)
    assert works("workspace_restart")["ready"]


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        root, state = Path(folder, "root"), Path(folder, "state")
        options = ["--auth=none", "--listen=0", "--profile=full", f"--root={root}", f"--state-dir={state}"]
        with subprocess.Popen([Path(sys.argv[1]).resolve(), "local", *options], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                check(server.stdout.readline().decode().removeprefix("URL:").strip(), root)
            finally:
                server.terminate()
    print("ok")


if __name__ == "__main__":
    main()
