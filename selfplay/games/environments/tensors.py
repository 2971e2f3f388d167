"""An observation space as a network's tensor."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from selfplay.errors import InputError
from selfplay.games.base import Encoding
from selfplay.games.encodings import FIRST_GYMNASIUM, GYMNASIUM
from selfplay.inputs import is_picture

MASK_KEYS = ("action_mask", "action_masks")
PICTURE_FRAMES = 4
# From here on, float32 has fewer than two digits after the point.
_FAR_FROM_ZERO = 1e5


def mask_in(holder: Any) -> Any:
    """From an observation or an `info`. None if it has none."""
    if isinstance(holder, Mapping):
        for key in MASK_KEYS:
            if key in holder:
                return holder[key]
    return None


class Tensors:
    """The encoding `gymnasium-2`: a `Box` keeps its shape, with planes first, and anything else is flattened."""

    encoding = Encoding(
        GYMNASIUM,
        "the latest observations, oldest first, each as gymnasium.spaces.flatten gives it, but with planes first "
        "and no mask beside planes (a 64-bit number whose bounds are both 1e5 or more from 0 is less the nearer one)",
    )

    def __init__(self, name: str, space: Space) -> None:
        if not _has_fixed_size(space):
            raise InputError(
                f"{name} has observations of no fixed size, {space}, which a network cannot take."
            )
        self._name, self._key = name, self._planes_key(space)
        self._keys = set(space) - set(MASK_KEYS) if isinstance(space, spaces.Dict) else set()
        self._space: Any = space if self._key is None else space[self._key]  # type: ignore[index]
        flat: Any = spaces.flatten_space(self._space)
        self.binary = bool(flat.dtype.kind in "iub" and flat.low.min() >= 0 and flat.high.max() <= 1)
        self.bytes = flat.dtype == np.uint8
        self._is_box = isinstance(self._space, spaces.Box)
        self._given_shape = self._space.shape if self._is_box and self._space.shape else flat.shape
        self._colours_last = self._has_colours_last(self._given_shape)
        self.shape, self.size = self._tensor_shape(), math.prod(flat.shape)
        nearest = np.clip(0, flat.low, flat.high)
        far = (flat.dtype.itemsize > 4) & (np.abs(nearest) >= _FAR_FROM_ZERO)
        self._origin = nearest * far if far.any() else None

    @property
    def usual_frames(self) -> int:
        """One picture shows no motion. More than 3 planes, or an axis of frames, is a stack already."""
        has_colours = self.shape[0] <= 3 or (self.shape[0] == 4 and self._colours_last and self.bytes)
        return PICTURE_FRAMES if is_picture(self.shape) and has_colours and len(self._given_shape) < 4 else 1

    def numbers(self, seen: Any) -> np.ndarray:
        """The tensor, flattened."""
        if isinstance(seen, Mapping) and not (self._keys and self._keys <= seen.keys()):
            seen = self._beside_mask(seen)
        seen = seen if self._key is None else seen[self._key]
        numbers: Any = np.ravel(seen) if self._is_box else spaces.flatten(self._space, seen)
        if self._origin is not None:
            numbers = numbers - self._origin
        if self._colours_last:
            return numbers.reshape(-1, *self._given_shape[-3:]).transpose(0, 3, 1, 2).ravel()
        return numbers

    def _beside_mask(self, seen: Mapping[str, Any]) -> Any:
        """PettingZoo's masking tutorial gives a mask with the observation, but leaves it out of the space."""
        keys = ["observation"] if "observation" in seen else [key for key in seen if key not in MASK_KEYS]
        if len(keys) != 1:
            raise InputError(
                f"{self._name} gave an observation with the keys {list(seen)}, unlike its space."
            )
        return seen[keys[0]]

    def _planes_key(self, space: Space) -> str | None:
        """Of a `Dict` that has only a mask beside its planes. Flattened with it, they would lose their shape."""
        keys = [key for key in space if key not in MASK_KEYS] if isinstance(space, spaces.Dict) else []
        part: Any = space[keys[0]] if len(keys) == 1 else None  # type: ignore[index]
        return keys[0] if isinstance(part, spaces.Box) and len(part.shape) > 1 else None

    def _has_colours_last(self, shape: tuple[int, ...]) -> bool:
        if len(shape) not in (3, 4):
            return False
        first, middle, last = shape[-3:]
        return first == middle or (middle != last and last <= first)

    def _tensor_shape(self) -> tuple[int, ...]:
        shape = self._given_shape
        if self._colours_last:
            shape = (*shape[:-3], shape[-1], *shape[-3:-1])
        is_grey_picture = self.bytes and is_picture((1, *shape))
        return (math.prod(shape[:-2]), *shape[-2:]) if len(shape) == 4 or is_grey_picture else shape


class FirstTensors(Tensors):
    """The encoding `gymnasium-1`, for stored runs: a picture is divided by 255, and a mask is like any other part."""

    encoding = Encoding(
        FIRST_GYMNASIUM,
        "gymnasium.spaces.flatten of the observation (a picture has its colours first, divided by 255)",
    )

    def __init__(self, name: str, space: Space) -> None:
        super().__init__(name, space)
        self.bytes, self._origin = False, None

    def numbers(self, seen: Any) -> np.ndarray:
        return super().numbers(seen) / 255 if self._colours_last else spaces.flatten(self._space, seen)  # type: ignore[return-value]

    def _planes_key(self, space: Space) -> None:
        return None

    def _has_colours_last(self, shape: tuple[int, ...]) -> bool:
        has_colours = len(shape) == 3 and shape[-1] in (1, 3, 4)
        return has_colours and self.bytes and bool((self._space.high == 255).all())

    def _tensor_shape(self) -> tuple[int, ...]:
        shape = self._given_shape
        return (shape[2], *shape[:2]) if self._colours_last else shape


def _has_fixed_size(space: Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # an environment's own kind of space
        return False
