"""Credits each deposit exactly once: python3 deposits.py ETHPUSH_URL DATABASE PORT HOT_WALLET"""

import hmac
import json
import sqlite3
import sys
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.request import Request, urlopen

ethpush, database, port, hot_wallet = sys.argv[1:]
db = sqlite3.connect(database)
db.executescript("""
    CREATE TABLE IF NOT EXISTS secret AS SELECT randomblob(32) AS key;
    CREATE TABLE IF NOT EXISTS messages (id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS deposits (id TEXT PRIMARY KEY, address TEXT, asset TEXT, amount TEXT, state TEXT);
""")
(key,) = db.execute("SELECT key FROM secret").fetchone()


def call(method: str, *params: object) -> Any:
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    reply = json.load(urlopen(Request(ethpush, body, {"Content-Type": "application/json"}), timeout=30))
    if "error" in reply:
        sys.exit(reply["error"]["message"])
    return reply["result"]


def record(transfer: dict[str, Any]) -> None:
    if transfer["removed"]:  # by a re-org
        db.execute("DELETE FROM deposits WHERE id = ?", [transfer["id"]])
    elif transfer["from"] != hot_wallet.lower():  # our own top-up is no deposit
        asset, amount = transfer.get("token", "ether"), int(transfer["amount"], 16)
        state = "credited" if asset == "ether" or transfer.get("backing") == "exact" else "held"
        row = transfer["id"], transfer["to"], asset, str(amount), state
        db.execute("INSERT OR IGNORE INTO deposits VALUES (?, ?, ?, ?, ?)", row)  # a replay brings it again


class Service(BaseHTTPRequestHandler):
    timeout = 5

    def do_POST(self) -> None:  # a message from ethpush, which has at most 1 MiB
        body = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 1 << 20))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
        expected = b"v1," + b64encode(hmac.digest(key, signed, "sha256"))
        if not any(hmac.compare_digest(s, expected) for s in self.headers.get("webhook-signature", "").encode().split()):
            return self.send_error(401, "Wrong signature")
        data = json.loads(body)["data"]
        with db:  # the ID and the items are stored together or not at all, and before the reply
            is_new = db.execute("INSERT OR IGNORE INTO messages VALUES (?)", [self.headers["webhook-id"]]).rowcount
            for transfer in data["items"] if is_new else []:
                record(transfer)
        if "error" in data:
            self.log_error("the webhook has stopped: %s", data["error"])
        self.reply({})

    def do_GET(self) -> None:  # /ADDRESS gives its balances
        balances: dict[str, dict[str, int]] = {"credited": {}, "held": {}}
        rows = db.execute("SELECT state, asset, amount FROM deposits WHERE address = lower(?)", [self.path[1:]])
        for state, asset, amount in rows:  # summed here, since SQLite's integers have only 64 bits
            balances[state][asset] = balances[state].get(asset, 0) + int(amount)
        self.reply(balances)

    def reply(self, result: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())


server, url = HTTPServer(("127.0.0.1", int(port)), Service), f"http://127.0.0.1:{port}/"
call("ethpush_addToList", "deposits", [])
if all(webhook["url"] != url for webhook in call("ethpush_getWebhooks")):
    request = ["transfers", {"addresses": [{"to": "list:deposits"}]}]
    call("ethpush_createWebhook", {"url": url, "request": request, "secret": "whsec_" + b64encode(key).decode()})
print("listening on", url, flush=True)
server.serve_forever()
