"""What games and networks both know of a tensor."""

from typing import NamedTuple

_SMALLEST_PICTURE = 32


class InputScale(NamedTuple):
    """A network is given (input - center) / spread: with one entry for each plane, or else for each input."""

    center: tuple[float, ...]
    spread: tuple[float, ...]


def is_picture(tensor_shape: tuple[int, ...]) -> bool:
    """Planes too large to be a board."""
    return len(tensor_shape) == 3 and min(tensor_shape[1:]) >= _SMALLEST_PICTURE
