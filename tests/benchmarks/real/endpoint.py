"""An OpenAI-compatible endpoint on loopback, for benchmarks on a real model with two cores.

Any model name is the worker, SmolLM2-<size>-Instruct. All that comes before a request's last user
message is read once and kept, so examples in a prompt cost little time. The 1.7B model takes 11 GB.

A model named "reflector" or "reflector-<queue>" is answered by someone else: the request is written
to <mail>/<name>/<id>.request, and the call waits until <id>.reply appears beside it.

    pip install torch safetensors 'tokenizers<1' huggingface-hub aiohttp
    python -m tests.benchmarks.real.endpoint serve --size 1.7B --port 8471 --mail mail
    python -m tests.benchmarks.real.endpoint next mail/reflector

The second waits, then prints the open requests, or DONE once a file of that name is in the queue.
"""

import argparse
import asyncio
import json
import secrets
import time
from pathlib import Path
from typing import Any

DEFAULT_SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
BATCH, MOST_BATCHES, PROBE_CHARS = 16, 12, 100


def prefix_and_tail(messages: list[dict[str, Any]]) -> tuple[str, str]:
    if messages[0]["role"] != "system":
        messages = [{"role": "system", "content": DEFAULT_SYSTEM}, *messages]
    *earlier, last = messages
    prefix = "".join(f"<|im_start|>{one['role']}\n{one['content']}<|im_end|>\n" for one in earlier)
    return (
        f"{prefix}<|im_start|>{last['role']}\n",
        f"{last['content']}<|im_end|>\n<|im_start|>assistant\n",
    )


def serve(args: argparse.Namespace) -> None:
    from aiohttp import web

    from tests.benchmarks.real.llama import Llama

    model, waiting, running = Llama(args.size, args.int8), [], {}

    def admit() -> None:
        waiting[:] = [job for job in waiting if not job[-1].cancelled()]  # their callers have gone
        for key in dict.fromkeys(job[0] for job in waiting):
            # A batch whose feed has no prefix is still reading its own, and a second would read it
            # again.
            while len(running) < MOST_BATCHES and all(
                feed.prefix or own[0][0] != key for own, feed in running.values()
            ):
                if not (batch := [job for job in waiting if job[0] == key][:BATCH]):
                    break
                waiting[:] = [job for job in waiting if job not in batch]
                steps = model.generate(key[0], [job[1] for job in batch], *key[1:])
                running[steps] = batch, next(steps)

    def advance() -> list[Any]:
        answered = []
        for steps, states in zip(
            list(running), model.read([feed for _, feed in running.values()]), strict=True
        ):
            try:
                running[steps] = running[steps][0], steps.send(states)
            except StopIteration as ended:
                answered += zip(running.pop(steps)[0], ended.value, strict=True)
        return answered

    async def work() -> None:
        while True:
            await asyncio.sleep(0.005 if running else 0.05)
            admit()
            for (*_, future), reply in await asyncio.to_thread(advance) if running else ():
                if not future.done():
                    future.set_result(reply)

    async def by_mail(name: str, messages: list[dict[str, Any]]) -> tuple[str, int, int, bool]:
        text, reply = "\n\n".join(one["content"] for one in messages), "ok"
        if len(text) > PROBE_CHARS:
            draft = args.mail / Path(name).name / f"{time.time():.0f}-{secrets.token_hex(2)}.draft"
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text)
            draft.rename(draft.with_suffix(".request"))
            while not draft.with_suffix(".reply").exists():
                await asyncio.sleep(0.3)
            await asyncio.sleep(0.3)  # the reply may be half written
            reply = draft.with_suffix(".reply").read_text()
        return reply, len(text) // 4 + 1, len(reply) // 4 + 1, True

    async def chat(request: web.Request) -> web.Response:
        body = await request.json()
        if body["model"].startswith("reflector"):
            text, read, written, ended = await by_mail(body["model"], body["messages"])
        else:
            prefix, tail = prefix_and_tail(body["messages"])
            future = asyncio.get_running_loop().create_future()
            waiting.append(
                (
                    (prefix, min(body.get("max_tokens", 256), 256), body.get("temperature", 1)),
                    tail,
                    future,
                )
            )
            text, read, written, ended = await future
        if args.log:
            with args.log.open("a") as log:
                print(json.dumps({**body, "reply": text, "ended": ended}), file=log)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        return web.json_response({
            "id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": body["model"],
            "choices": [{**choice, "finish_reason": "stop" if ended else "length"}],
            "usage": {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
            },
        })  # fmt: skip

    async def start(app: web.Application) -> None:
        app["work"] = asyncio.create_task(work())

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    app.on_startup.append(start)
    web.run_app(
        app,
        host="127.0.0.1",
        port=args.port,
        print=lambda _: print("ready", flush=True),
        handler_cancellation=True,
    )


def print_open_requests(queue: Path) -> None:
    for _ in range(1000):
        if (queue / "DONE").exists():
            return print("DONE")
        if found := [
            one for one in sorted(queue.glob("*.request")) if not one.with_suffix(".reply").exists()
        ]:
            return print("\n".join(f"===== REQUEST {one.stem}\n{one.read_text()}" for one in found))
        time.sleep(0.5)
    return print("Nothing yet.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["serve", "next"])
    parser.add_argument("queue", nargs="?", type=Path)
    parser.add_argument("--size", choices=["135M", "360M", "1.7B"], default="1.7B")
    parser.add_argument("--int8", action="store_true", help="multiply in 8 bits, which is quicker")
    parser.add_argument("--port", type=int, default=8471)
    parser.add_argument("--mail", type=Path, default=Path("mail"))
    parser.add_argument("--log", type=Path, help="append every request and reply to this file")
    arguments = parser.parse_args()
    serve(arguments) if arguments.command == "serve" else print_open_requests(arguments.queue)
