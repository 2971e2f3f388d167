"""An inference actor at work: whatever calls arrive while the network runs make its next batch."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar

import numpy as np

from selfplay.acting.experience import Weights
from selfplay.networks.definition import Arrays
from selfplay.networks.runtimes.worker_network import WorkerNetwork

T = TypeVar("T")

_REFRESH_SECONDS = 0.25


class InferenceLoop:
    def __init__(self, networks: dict[str, WorkerNetwork]) -> None:
        self._networks = networks
        self._requests: dict[str, list[tuple[np.ndarray, asyncio.Future[Arrays]]]] = {
            name: [] for name in networks
        }
        self._thread = ThreadPoolExecutor(1)
        self._has_weights, self._turn = asyncio.Event(), asyncio.Lock()

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """In the thread that computes."""
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))

    async def follow(self, fetch: Callable[[int | None], Awaitable[Weights | None]]) -> NoReturn:
        """`fetch` gives the learner's weights, unless the given version is the newest."""
        version = None
        while True:
            if weights := await fetch(version):
                for name, network in self._networks.items():
                    await self.call(network.load, weights.of(name))
                version = weights.version
                self._has_weights.set()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def infer(self, name: str, features: np.ndarray) -> Arrays:
        answer: asyncio.Future[Arrays] = asyncio.Future()
        self._requests[name].append((features, answer))
        await self._has_weights.wait()
        async with self._turn:
            if not answer.done():
                await self._answer_all(name)
        return answer.result()

    async def _answer_all(self, name: str) -> None:
        requests, self._requests[name] = self._requests[name], []
        try:
            outputs = await self.call(_run_together, self._networks[name], [each for each, _ in requests])
        except Exception as error:
            for _, answer in requests:
                answer.set_exception(error)
        else:
            for (_, answer), own in zip(requests, outputs, strict=True):
                answer.set_result(own)


def _run_together(network: WorkerNetwork, requests: list[np.ndarray]) -> list[Arrays]:
    """The outputs for each request's features, from one call of the network."""
    outputs = network.outputs(np.concatenate(requests, dtype=np.float32))
    ends = np.cumsum([len(features) for features in requests])[:-1]
    parts = {name: np.split(output, ends) for name, output in outputs.items()}
    return [{name: each[index] for name, each in parts.items()} for index in range(len(requests))]
