"""Several players as one, so that while one waits for its network, another searches."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from selfplay.acting.experience import Experience, Weights
from selfplay.acting.player import Player


class OverlappedPlayers(Player):
    """Each plays in a thread, and goes on while the others' experience is handed over."""

    def __init__(self, players: list[Player]) -> None:
        self._threads = ThreadPoolExecutor(len(players))
        self._resting = list(players)
        self._playing: dict[Future[Experience], Player] = {}
        self._loaded: dict[Player, Weights] = {}

    def load(self, weights: Weights) -> None:
        self._weights = weights

    def play(self) -> Experience:
        while self._resting:
            player = self._resting.pop()
            if self._loaded.get(player) is not self._weights:
                player.load(self._weights)
                self._loaded[player] = self._weights
            self._playing[self._threads.submit(player.play)] = player
        wait(self._playing, return_when=FIRST_COMPLETED)
        oldest = next(each for each in self._playing if each.done())
        self._resting.append(self._playing.pop(oldest))
        return oldest.result()
