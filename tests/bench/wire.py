"""Just enough HTTP/1.1 for loopback, so that the stand-ins cost little of the time being measured."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

Json = dict[str, Any]
Handler = Callable[[str, Json], Awaitable[tuple[str, str]]]
"""Takes a path and a request, and gives a content type and a body."""


async def _read(reader: asyncio.StreamReader) -> tuple[str, bytes]:
    """A message's first line and its body."""
    first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
    lengths = (int(line.split(":")[1]) for line in headers if line.lower().startswith("content-length:"))
    return first, await reader.readexactly(next(lengths, 0))


def _write(writer: asyncio.StreamWriter, first: str, content_type: str, text: str) -> None:
    body = text.encode()
    writer.write(f"{first}\r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)


async def serve(handler: Handler) -> tuple[asyncio.Server, int]:
    async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                first, body = await _read(reader)
                _write(writer, "HTTP/1.1 200 OK", *await handler(first.split()[1], json.loads(body or "{}")))
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=4096)
    return server, server.sockets[0].getsockname()[1]


class Client:
    """Posts JSON to one port, over connections that it keeps."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self, path: str, request: Json) -> str:
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        _write(writer, f"POST {path} HTTP/1.1", "application/json", json.dumps(request))
        _, body = await _read(reader)
        self._idle.append((reader, writer))
        return body.decode()
