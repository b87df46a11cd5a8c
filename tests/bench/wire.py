"""Just enough HTTP/1.1 for loopback, so that the stand-ins cost little of the time being measured."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

Json = dict[str, Any]
Handler = Callable[[str, Json], Awaitable[tuple[str, str | list[str]]]]
"""Takes a path and a request, and gives a content type and a body. A list is sent as one chunk for each item."""


async def _read_head(reader: asyncio.StreamReader) -> tuple[str, dict[str, str]]:
    """A message's first line and its headers."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().rstrip().split("\r\n")
    return first, dict(line.lower().split(": ", 1) for line in lines)


async def _read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> AsyncIterator[bytes]:
    if "transfer-encoding" not in headers:
        yield await reader.readexactly(int(headers.get("content-length", 0)))
        return
    while size := int(await reader.readuntil(), 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readuntil()


def _write(writer: asyncio.StreamWriter, first: str, content_type: str, content: str | list[str]) -> None:
    head = f"{first}\r\ncontent-type: {content_type}\r\n".encode()
    if isinstance(content, str):
        body = content.encode()
        writer.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        return
    writer.write(head + b"transfer-encoding: chunked\r\n\r\n")
    for chunk in map(str.encode, [*content, ""]):
        writer.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))


async def serve(handler: Handler) -> tuple[asyncio.Server, int]:
    async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                first, headers = await _read_head(reader)
                body = b"".join([chunk async for chunk in _read_body(reader, headers)])
                request = json.loads(body) if body.startswith(b"{") else {}
                _write(writer, "HTTP/1.1 200 OK", *await handler(first.split()[1], request))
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
        return "".join([chunk async for chunk in self.stream(path, request)])

    async def stream(self, path: str, request: Json) -> AsyncIterator[str]:
        """The answer's chunks, as they arrive."""
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        _write(writer, f"POST {path} HTTP/1.1", "application/json", json.dumps(request))
        _, headers = await _read_head(reader)
        async for chunk in _read_body(reader, headers):
            yield chunk.decode()
        self._idle.append((reader, writer))
