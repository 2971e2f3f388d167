"""The mean return of sampled episodes, for one player or one team."""

from evaluation.measures.base import Checkpoint, Measure
from evaluation.results import Result
from evaluation.sampled.matches import mean_return


class MeanReturn(Measure):
    name, direction = "return", 1

    def __init__(self, episodes: int) -> None:
        self._episodes = episodes

    def measure(self, checkpoint: Checkpoint) -> list[Result]:
        mean = mean_return(checkpoint.policy, self._episodes, checkpoint.seed)
        # The best of many samples is a lucky one, so fresh episodes take its place.
        if checkpoint.history and mean.value >= checkpoint.history.return_to_beat():
            mean = mean_return(checkpoint.policy, 3 * self._episodes, checkpoint.seed + 1)
        return [Result(self.name, checkpoint.label, mean.value, False, mean.interval)]
