"""Prints an address's transfers, and resumes after any stop: python3 resume.py URL ADDRESS CURSOR_FILE"""

import json
import sys
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

url, address, saved = sys.argv[1], sys.argv[2], Path(sys.argv[3])
while True:
    start: dict[str, object] = {"cursor": saved.read_text(), "wait": 30} if saved.exists() else {}
    call = {"jsonrpc": "2.0", "id": 1, "method": "ethpush_read", "params": ["transfers", {"addresses": address, **start}]}
    try:
        reply = json.load(urlopen(Request(url, json.dumps(call).encode(), {"Content-Type": "application/json"}), timeout=60))
    except (OSError, HTTPException) as failure:
        refused = isinstance(failure, HTTPError) and failure.code < 500 and failure.code != 429
        reply = {"error": {"code": -32600 if refused else -32603, "message": str(failure)}}
    if error := reply.get("error"):
        if error["code"] not in (-32603, -32005) and error.get("data", {}).get("reason") != "behind":
            sys.exit(error["message"])
        print(error["message"], "(trying again)", file=sys.stderr)
        time.sleep(1)
        continue
    for transfer in reply["result"]["items"]:  # one with "removed": true takes an earlier one back
        print(json.dumps(transfer), flush=True)
    # Saved last, and whole or not at all: a crash may repeat a page, and never skips one.
    Path(f"{saved}.new").write_text(reply["result"]["cursor"])
    Path(f"{saved}.new").replace(saved)
