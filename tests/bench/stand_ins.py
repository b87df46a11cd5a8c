"""A Telegram and a model that remember nothing, so that a long run does not slow them down.

A message is `#TICKET`, or `#TICKET COMMAND` to have the model run a command first. The answer is `done #TICKET`.
"""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections import deque

from wire import Json

OWNER = 1
TICKET = re.compile(r"#(\d+)(?: (.+))?$")


class Telegram:
    def __init__(self) -> None:
        self.polled = asyncio.Event()
        self._updates: deque[Json] = deque()
        self._news = asyncio.Event()
        self._ids = itertools.count(1)
        self._waiting: dict[str, asyncio.Future[None]] = {}

    def say(self, user: int, text: str) -> None:
        serial = next(self._ids)
        sender = {"id": user, "is_bot": False, "first_name": "Someone"}
        self._updates.append({"update_id": serial, "message": _message(serial, user, text) | {"from": sender}})
        self._news.set()

    async def ask(self, user: int, command: str = "") -> float:
        """The seconds from a message to its whole answer."""
        began, ticket = time.perf_counter(), f"#{next(self._ids)}"
        answered = self._waiting[f"done {ticket}"] = asyncio.get_running_loop().create_future()
        self.say(user, f"{ticket} {command}".strip())
        await asyncio.wait_for(answered, 120)
        return time.perf_counter() - began

    async def handle(self, path: str, request: Json) -> tuple[str, str]:
        result: object = True
        match path.rpartition("/")[2]:
            case "getMe":
                result = {"id": 99, "is_bot": True, "first_name": "Bot", "username": "bench_bot"}
            case "getUpdates":
                result = await self._poll(request.get("offset", 0), request.get("timeout", 0))
            case "sendMessage" | "editMessageText":
                result = _message(next(self._ids), int(request["chat_id"]), request["text"])
                if answered := self._waiting.pop(request["text"], None):
                    answered.set_result(None)
        return "application/json", json.dumps({"ok": True, "result": result})

    async def _poll(self, offset: int, timeout: int) -> list[Json]:
        self.polled.set()
        while self._updates and self._updates[0]["update_id"] < offset:
            self._updates.popleft()
        if not self._updates:
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._news.wait()
        return list(itertools.islice(self._updates, 100))


def _message(serial: int, chat: int, text: str) -> Json:
    return {"message_id": serial, "date": int(time.time()), "chat": {"id": chat, "type": "private"}, "text": text}


class Model:
    def __init__(self) -> None:
        self.delay = 0.0

    async def handle(self, _path: str, request: Json) -> tuple[str, str]:
        messages = request["messages"]
        asked = TICKET.search(next(each["content"] for each in reversed(messages) if each["role"] == "user"))
        ticket, command = asked.groups() if asked else ("", None)
        if self.delay:
            await asyncio.sleep(self.delay)
        delta: Json = {"content": f"done #{ticket}"}
        if command and messages[-1]["role"] == "user":
            call = {"name": "exec", "arguments": json.dumps({"command": command})}
            delta = {"tool_calls": [{"index": 0, "id": f"call{ticket}", "type": "function", "function": call}]}
        elif command and json.loads(messages[-1]["content"])["exit_code"] != 0:
            raise RuntimeError(f"the command failed, so its time means nothing: {messages[-1]['content']:.500}")
        chunk = {"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": {"total_tokens": 20}}
        return "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
