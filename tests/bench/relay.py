"""The least that a gateway can do. It streams answers and sends the history, with no store, guard or sandbox.

Usage: relay.py CHAT_PORT MODEL_PORT
"""

import asyncio
import json
import sys
from collections import defaultdict

from wire import Client, Json

EXEC = {"name": "exec", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}


async def ask(model: Client, history: list[Json]) -> Json:
    request = {"messages": history, "tools": [{"type": "function", "function": EXEC}], "stream": True}
    text, call_id, arguments = "", None, ""
    async for event in model.stream("/v1/chat/completions", request):
        if (data := event.removeprefix("data: ").strip()) == "[DONE]":
            continue
        delta = json.loads(data)["choices"][0]["delta"]
        text += delta.get("content", "")
        for piece in delta.get("tool_calls", ()):
            call_id, arguments = piece.get("id", call_id), arguments + piece["function"]["arguments"]
    call = {"id": call_id, "type": "function", "function": {"name": "exec", "arguments": arguments}}
    return {"role": "assistant", "content": text} | ({"tool_calls": [call]} if call_id else {})


async def run(call: Json) -> Json:
    command, pipe = json.loads(call["function"]["arguments"])["command"], asyncio.subprocess.PIPE
    shell = await asyncio.create_subprocess_exec("bash", "-c", command, stdout=pipe)
    result = {"stdout": (await shell.communicate())[0].decode(), "exit_code": shell.returncode}
    return {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result, separators=(",", ":"))}


async def turn(chat: Client, model: Client, history: list[Json], message: Json) -> None:
    history.append({"role": "user", "content": message["text"]})
    while "tool_calls" in (answer := await ask(model, history)):
        history += [answer, await run(answer["tool_calls"][0])]
    history.append(answer)
    await chat.post("/sendMessage", {"chat_id": message["chat"]["id"], "text": answer["content"]})


async def relay(chat: Client, model: Client) -> None:
    histories: defaultdict[int, list[Json]] = defaultdict(list)
    offset = 0
    async with asyncio.TaskGroup() as turns:
        while True:
            for update in json.loads(await chat.post("/getUpdates", {"offset": offset, "timeout": 30}))["result"]:
                offset, message = update["update_id"] + 1, update["message"]
                turns.create_task(turn(chat, model, histories[message["chat"]["id"]], message))


if __name__ == "__main__":
    asyncio.run(relay(Client(int(sys.argv[1])), Client(int(sys.argv[2]))))
