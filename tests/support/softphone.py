"""A real SIP phone that follows transfers: `softphone.py PORT URI`. It prints the peer that finally answers."""

import asyncio
import sys

from baresip import Config, Runtime, UserAgent


async def main(port, uri):
    runtime = Runtime()
    listen = f"sip_listen 127.0.0.1:{port}\nsip_transports udp"
    await runtime.start(Config(net_interface="127.0.0.1", extra_config_text=listen))
    phone = await UserAgent.create(runtime, "<sip:softphone@127.0.0.1>;regint=0", transfer_policy="auto")
    transferred = asyncio.Queue()
    phone.on_transfer_call(transferred.put_nowait)
    await phone.dial(uri)
    while True:
        call = await transferred.get()
        [failure] = await asyncio.gather(call.wait_established(), return_exceptions=True)
        if not failure:
            break
    print(call.peer)
    await call.hangup()
    await runtime.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
