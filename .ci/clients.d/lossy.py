"""Relays to the loopback port given, and cuts the connection that carries the first granted claim."""

import asyncio
import re
import sys

OPERATION_ID = re.compile(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
dropped = False


async def copy(source, sink, lossy):
    global dropped
    try:
        while data := await source.read(65536):
            if lossy and not dropped and OPERATION_ID.search(data):
                dropped = True
                print("dropped", flush=True)
                break
            sink.write(data)
    finally:
        sink.close()


async def relay(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(from_client, to_server, False), copy(from_server, to_client, True), return_exceptions=True)


async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print("listening 127.0.0.1:%d" % server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
