"""A Telegram and a model that remember nothing, so that a long run does not slow them down.

A message is `#TICKET`, or `#TICKET COMMAND` to have the model run a command first. The answer is `done #TICKET`.
In place of the command, `tool_call` asks for any tool.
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
_IDS = itertools.count(1)
"""Shared by all stand-ins, since a store that is used again ignores the ids that it has seen."""


def tool_call(tool: str, arguments: Json, expected: str) -> str:
    """Stands for a call whose result must contain `expected`."""
    return "@" + json.dumps([tool, arguments, expected])


class Telegram:
    def __init__(self) -> None:
        self.polled = asyncio.Event()
        self._updates: deque[Json] = deque()
        self._news = asyncio.Event()
        self._waiting: dict[str, asyncio.Future[None]] = {}
        """By the first line of the answer."""

    def say(self, user: int, text: str) -> None:
        serial = next(_IDS)
        sender = {"id": user, "is_bot": False, "first_name": "Someone"}
        self._updates.append({"update_id": serial, "message": _message(serial, user, text) | {"from": sender}})
        self._news.set()

    async def ask(self, user: int, command: str = "") -> float:
        """The seconds from a message to its whole answer."""
        ticket = f"#{next(_IDS)}"
        return await self.exchange(user, f"{ticket} {command}".strip(), f"done {ticket}")

    async def exchange(self, user: int, text: str, answer: str) -> float:
        """The seconds from `text` to a message whose first line is `answer`."""
        began = time.perf_counter()
        answered = self._waiting[answer] = asyncio.get_running_loop().create_future()
        self.say(user, text)
        await asyncio.wait_for(answered, 120)
        return time.perf_counter() - began

    async def handle(self, path: str, request: Json) -> tuple[str, str]:
        result: object = True
        match path.rpartition("/")[2].lower():
            case "getme":
                result = {"id": 99, "is_bot": True, "first_name": "Bot", "username": "bench_bot"}
            case "getwebhookinfo":
                result = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
            case "getupdates":
                result = await self._poll(request.get("offset", 0), request.get("timeout", 0))
            case "senddocument":
                result = _message(next(_IDS), OWNER, "")
            case "sendmessage" | "editmessagetext":
                result = _message(next(_IDS), int(request["chat_id"]), request["text"])
                if answered := self._waiting.pop(request["text"].partition("\n")[0], None):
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

    async def handle(self, _path: str, request: Json) -> tuple[str, list[str]]:
        messages = request["messages"]
        asked = TICKET.search(next(each["content"] for each in reversed(messages) if each["role"] == "user"))
        ticket, command = asked.groups() if asked else ("", None)
        if self.delay:
            await asyncio.sleep(self.delay)
        deltas: list[Json] = [{"content": "done"}, {"content": f" #{ticket}"}]
        if command:
            tool, arguments, expected = (
                json.loads(command[1:]) if command.startswith("@") else ("exec", {"command": command}, '"exit_code":0')
            )
            if messages[-1]["role"] == "user":
                deltas = _call_deltas(f"call{ticket}", tool, json.dumps(arguments))
            elif expected not in messages[-1]["content"]:
                raise RuntimeError(f"the call failed, so its time means nothing: {messages[-1]['content']:.500}")
        chunks: list[Json] = [{"choices": [{"delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"total_tokens": 20}})
        return "text/event-stream", [f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")]


def _call_deltas(call_id: str, tool: str, arguments: str) -> list[Json]:
    """A call in two pieces, as providers stream it."""
    first = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": arguments[:8]}}
    rest: Json = {"function": {"arguments": arguments[8:]}}
    return [{"tool_calls": [{"index": 0, **piece}]} for piece in (first, rest)]
