"""A replay column whose frames are each kept once, however many samples show them."""

from weakref import WeakValueDictionary

import numpy as np

from selfplay.networks.definition import Arrays


class _Frame:
    __slots__ = ("__weakref__", "data")

    def __init__(self, data: bytes) -> None:
        self.data = data


class SharedFrames:
    """Each row is some frames of `frame_size` numbers, and then fewer numbers than a frame has.

    A frame lives as long as a row of one of the buffer's columns refers to it.
    """

    def __init__(self, capacity: int, frame_size: int, layouts: dict[str, tuple[int, np.dtype]]) -> None:
        """`layouts` has each column's width and type."""
        self._size = frame_size
        self._known: WeakValueDictionary[bytes, _Frame] = WeakValueDictionary()
        self._frames = {
            name: np.empty((capacity, width // frame_size), object) for name, (width, _) in layouts.items()
        }
        self._rest = {
            name: np.zeros((capacity, width % frame_size), dtype) for name, (width, dtype) in layouts.items()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._frames

    def put(self, name: str, places: np.ndarray, rows: np.ndarray) -> None:
        frames, rest = self._frames[name], self._rest[name]
        end = frames.shape[1] * self._size
        for place, row in zip(places.tolist(), rows.astype(rest.dtype, copy=False), strict=True):
            frames[place] = [self._shared(frame.tobytes()) for frame in row[:end].reshape(-1, self._size)]
            rest[place] = row[end:]

    def take(self, places: np.ndarray) -> Arrays:
        taken = {}
        for name, frames in self._frames.items():
            rest = self._rest[name][places]
            data = bytearray().join(
                part
                for row, last in zip(frames[places], rest, strict=True)
                for part in (*(frame.data for frame in row), last.tobytes())
            )
            width = frames.shape[1] * self._size + rest.shape[1]
            taken[name] = np.frombuffer(data, rest.dtype).reshape(len(places), width)
        return taken

    def state(self, count: int) -> Arrays:
        """Of the first `count` places."""
        numbers: dict[_Frame, int] = {}
        state = {}
        for name, frames in self._frames.items():
            index = [numbers.setdefault(frame, len(numbers)) for frame in frames[:count].flat]
            state[f"{name}.frames"] = np.array(index, np.int64).reshape(count, frames.shape[1])
            state[f"{name}.rest"] = self._rest[name][:count].copy()
        data = np.frombuffer(b"".join(frame.data for frame in numbers), np.uint8)
        return state | {"frames": data.reshape(len(numbers), -1 if numbers else 0)}

    def restore(self, state: Arrays) -> None:
        known = np.array([self._shared(frame.tobytes()) for frame in state["frames"]], object)
        for name, frames in self._frames.items():
            index = state[f"{name}.frames"]
            frames[: len(index)], self._rest[name][: len(index)] = known[index], state[f"{name}.rest"]

    def _shared(self, data: bytes) -> _Frame:
        return self._known.setdefault(data, _Frame(data))
