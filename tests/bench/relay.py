"""The least that a gateway can do: no store, no history, no guard, no sandbox. Usage: relay.py CHAT_PORT MODEL_PORT"""

import asyncio
import json
import sys

from wire import Client, Json


async def turn(chat: Client, model: Client, message: Json) -> None:
    messages: list[Json] = [{"role": "user", "content": message["text"]}]
    while True:
        stream = await model.post("/v1/chat/completions", {"messages": messages})
        answer = json.loads(stream.partition("\n")[0].removeprefix("data: "))["choices"][0]["delta"]
        if "tool_calls" not in answer:
            break
        command = json.loads(answer["tool_calls"][0]["function"]["arguments"])["command"]
        shell = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
        result = {"stdout": (await shell.communicate())[0].decode(), "exit_code": shell.returncode}
        messages += [answer | {"role": "assistant"}, {"role": "tool", "content": json.dumps(result)}]
    await chat.post("/sendMessage", {"chat_id": message["chat"]["id"], "text": answer["content"]})


async def relay(chat: Client, model: Client) -> None:
    offset = 0
    async with asyncio.TaskGroup() as turns:
        while True:
            for update in json.loads(await chat.post("/getUpdates", {"offset": offset, "timeout": 30}))["result"]:
                offset = update["update_id"] + 1
                turns.create_task(turn(chat, model, update["message"]))


if __name__ == "__main__":
    asyncio.run(relay(Client(int(sys.argv[1])), Client(int(sys.argv[2]))))
