"""Just enough of Telegram's Bot API and of a chat-completions model, on one loopback port."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

BOT_TOKEN = "7000000001:stand-in-token-for-the-package-check"
OWNER = {"id": 5001, "is_bot": False, "first_name": "Owner"}
CHAT = {"id": 5001, "type": "private", "first_name": "Owner"}
BOT = {
    "id": 7000000001,
    "is_bot": True,
    "first_name": "Bot",
    "username": "check_bot",
    "can_join_groups": True,
    "can_read_all_group_messages": True,
    "supports_inline_queries": False,
    "can_connect_to_business": False,
    "has_main_web_app": False,
}


class StandIns(ThreadingHTTPServer):
    """The model runs whatever follows `run ` and reports the result. To other text it says `heard`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.chat_is_up = False
        self.refused_calls = 0
        self.posts: list[Json] = []
        self.last_prompt: Json = {}
        self._updates: list[Json] = []
        self._ids = itertools.count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A daemon that is stopped hangs up in the middle of a poll."""

    def say(self, text: str) -> None:
        self._push(message=self._message(OWNER, text))

    def approve(self, prompt: Json) -> None:
        data = prompt["reply_markup"]["inline_keyboard"][0][0]["callback_data"]
        self._push(callback_query={"id": "1", "from": OWNER, "chat_instance": "1", "message": prompt, "data": data})

    def _push(self, **update: Json) -> None:
        self._updates.append({"update_id": next(self._ids), **update})

    def _message(self, sender: Json, text: str) -> Json:
        return {"message_id": next(self._ids), "date": int(time.time()), "from": sender, "chat": CHAT, "text": text}

    def telegram(self, method: str, args: Json) -> object:
        match method.lower():
            case "getme":
                return BOT
            case "getwebhookinfo":
                return {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
            case "getupdates":
                time.sleep(0.1)
                while self._updates and self._updates[0]["update_id"] < args.get("offset", 0):
                    self._updates.pop(0)
                return self._updates[:]
            case "sendmessage" | "editmessagetext":
                post = self._message(BOT, args["text"])
                self.posts.append(post | {"reply_markup": args["reply_markup"]} if "reply_markup" in args else post)
                return post
        return True

    def complete(self, prompt: Json) -> Json:
        self.last_prompt = prompt
        last = prompt["messages"][-1]
        _, is_command, command = last["content"].partition("run ")
        message: Json = {"role": "assistant", "content": "heard"}
        if last["role"] == "tool":
            message["content"] = f"result:\n```\n{last['content']}\n```"
        elif is_command:
            call = {"name": "exec", "arguments": json.dumps({"command": command})}
            message |= {"content": None, "tool_calls": [{"id": f"c{next(self._ids)}", "function": call}]}
        return {"choices": [{"message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}]}


class Handler(BaseHTTPRequestHandler):
    server: StandIns

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        _, token, method = self.path.replace("%3A", ":").split("/", 2)
        if method == "chat/completions":
            self.answer(200, self.server.complete(body))
        elif token != f"bot{BOT_TOKEN}":
            self.answer(401, {"ok": False, "error_code": 401, "description": "Unauthorized"})
        elif not self.server.chat_is_up:
            self.server.refused_calls += 1
            self.answer(502, {"ok": False, "error_code": 502, "description": "Bad Gateway"})
        else:
            self.answer(200, {"ok": True, "result": self.server.telegram(method, body)})

    def answer(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""
