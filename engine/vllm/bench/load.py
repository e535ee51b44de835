"""Loads servers through vLLM's own benchmark client: one JSON line in, one out.

Each request names a server by "port" and "name". Answers hold raw times in seconds, or "error".
"""

import asyncio
import gc
import json
import os
import random
import sys
from typing import Any

import aiohttp

# vLLM logs to standard output, also while it is imported.
ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

from vllm.benchmarks.lib import endpoint_request_func as client  # noqa: E402

GREEDY_PROMPTS = (
    "The capital of France is",
    "def fibonacci(n):",
    "One, two, three, four,",
    "Water boils at a temperature of",
    "The quick brown fox jumps over",
    "Monday, Tuesday, Wednesday,",
    "Once upon a time, there was",
    "The first president of the United States was",
)
GREEDY_TOKENS = 32
SHORT_WAIT = aiohttp.ClientTimeout(total=5)

Message = dict[str, Any]


class ServerError(Exception):
    pass


class Server:
    def __init__(self, session: aiohttp.ClientSession, request: Message) -> None:
        self.session, self.name = session, request["name"]
        self.address = f"http://127.0.0.1:{request['port']}/v1"

    async def models(self) -> list[str]:
        """The names that requests are dealt among: the adapters, or else the model itself."""
        async with self.session.get(f"{self.address}/models", timeout=SHORT_WAIT) as response:
            response.raise_for_status()
            names = [model["id"] for model in (await response.json())["data"]]
        if self.name not in names:
            raise ServerError("another server answers on its port")
        return [name for name in names if name != self.name] or names

    async def complete(self, model: str, prompt: str | list[int], tokens: int) -> Any:
        url = f"{self.address}/completions"
        asked = client.RequestFuncInput(
            prompt=prompt,
            api_url=url,
            prompt_len=len(prompt),
            output_len=tokens,
            model=model,
            ignore_eos=True,
            extra_body={"temperature": 0},
        )
        output = await client.async_request_openai_completions(asked, self.session)
        if output.success and output.output_tokens == tokens:
            return output
        if output.success:
            raise ServerError(f"it gave {output.output_tokens} tokens instead of {tokens}")
        if output.error != "Bad Request":
            raise ServerError(output.error.strip().rpartition("\n")[2])
        # The client drops the body of a refusal, which holds the reason.
        again = {"model": model, "prompt": prompt, "max_tokens": tokens}
        async with self.session.post(url, json=again, timeout=SHORT_WAIT) as response:
            raise ServerError(f"it refused the request: {(await response.text())[:500]}")


async def ready(server: Server, request: Message) -> Message:
    try:
        await server.models()
    except (aiohttp.ClientError, asyncio.TimeoutError):
        return {"ready": False}
    return {"ready": True}


async def load(server: Server, request: Message) -> Message:
    """All users at once, each with a prompt of its own, so that no prefix cache helps."""
    models, chooser = await server.models(), random.Random(request["seed"])
    # Special tokens lie at the two ends of a vocabulary.
    ordinary = range(request["vocabulary"] // 100, request["vocabulary"] // 2)
    prompts = [chooser.choices(ordinary, k=request["input"]) for _ in range(request["users"])]
    outputs = await asyncio.gather(
        *(
            server.complete(models[user % len(models)], prompt, request["output"])
            for user, prompt in enumerate(prompts)
        )
    )
    end = max(output.start_time + output.latency for output in outputs)
    return {
        "seconds": end - min(output.start_time for output in outputs),
        "requests": [
            {
                "ttft": output.ttft,
                "latency": output.latency,
                "itl": [round(gap, 7) for gap in output.itl],
            }
            for output in outputs
        ],
    }


async def greedy(server: Server, request: Message) -> Message:
    """One prompt at a time, since a result may depend on the batch that it was computed in."""
    models = await server.models()
    outputs = [
        await server.complete(models[number % len(models)], prompt, GREEDY_TOKENS)
        for number, prompt in enumerate(GREEDY_PROMPTS)
    ]
    return {"texts": [output.generated_text.replace("\0", "") for output in outputs]}


async def answer(request: Message) -> Message:
    operation = {"ready": ready, "load": load, "greedy": greedy}[request["operation"]]
    unlimited = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        connector=unlimited, timeout=aiohttp.ClientTimeout()
    ) as session:
        try:
            return await operation(Server(session, request), request)
        except (ServerError, aiohttp.ClientError, asyncio.TimeoutError) as error:
            return {"error": str(error) or type(error).__name__}


if __name__ == "__main__":
    # A collection that walks all of torch's objects would stall a round.
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(asyncio.run(answer(json.loads(line)))), file=ANSWERS, flush=True)
