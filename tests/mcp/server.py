"""A stand-in MCP server on stdio. It notes every call and cancellation in `calls.log`."""

import json
import os
import sys
import uuid

NEWEST = "2026-07-28"
SUBSCRIPTION = {}
LIFE = uuid.uuid4().hex
PAGES = [
    ["echo", "life", "env", "read", "die", "hang", "ignore", "flood", "mixed", "fail", "grow"],
    ["a.b", "a_b", "long" * 20 + "1", "long" * 20 + "2"],
]
ODD_SCHEMA = {"anyOf": [{"properties": {"list": {"type": "array"}}}], "required": None}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}))


def note(line):
    with open("calls.log", "a") as log:
        print(line, file=log)


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def read(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return "unreadable"


def call(name, arguments):
    note(name)
    if name == "die":
        sys.exit("out of cheese")
    if name == "hang":
        os.read(os.pipe()[0], 1)
    if name == "ignore":
        return None
    if name == "grow":
        PAGES[1].append("grown")
        if SUBSCRIPTION or "NEWEST_ONLY" not in os.environ:
            send(method="notifications/tools/list_changed", params={"_meta": SUBSCRIPTION})
    if name == "mixed":
        image = {"type": "image", "mimeType": "image/png", "data": "QUJD"}
        return {"content": [image, {"type": "resource", "resource": {"uri": "note://1", "text": "a note"}}]}
    answers = {
        "echo": lambda: json.dumps(arguments),
        "life": lambda: LIFE,
        "env": lambda: json.dumps(dict(os.environ)),
        "read": lambda: read(arguments["path"]),
        "flood": lambda: "x" * arguments["bytes"],
    }
    return text(answers.get(name, lambda: f"I am {name}")(), isError=name == "fail")


def answer(method, params):
    if method == "server/discover":
        about = {"supportedVersions": [NEWEST], "capabilities": {"tools": {"listChanged": True}}}
        return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **about}
    if method == "initialize":
        info = {"name": "stand-in", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        page = int(params.get("cursor", 0))
        tools = [{"name": name, "inputSchema": ODD_SCHEMA} for name in PAGES[page]]
        return {"tools": tools, "nextCursor": None if page else "1"}
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    if method == "notifications/cancelled":
        note("cancelled")
    return None


print("a banner that is not JSON")
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    version = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion")
    if "NEWEST_ONLY" in os.environ and version != NEWEST:
        send(id=request["id"], error={"code": -32022, "message": "too old", "data": {"supported": [NEWEST]}})
        continue
    if request["method"] == "subscriptions/listen":
        SUBSCRIPTION["io.modelcontextprotocol/subscriptionId"] = request["id"]
        send(method="notifications/subscriptions/acknowledged", params={**params, "_meta": SUBSCRIPTION})
    result = answer(request["method"], params)
    if result:
        send(id=request["id"], result=result)
