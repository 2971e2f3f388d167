"""Our policies in OpenSpiel's clothes."""

import numpy as np
import pyspiel
from open_spiel.python import policy as openspiel_policy

from selfplay.policy import Policy


class OpenSpielPolicy(openspiel_policy.Policy):
    def __init__(self, policy: Policy) -> None:
        rules = policy.game.openspiel.rules
        super().__init__(rules, list(range(rules.num_players())))
        self._policy = policy

    def action_probabilities(self, state: pyspiel.State, player_id: int | None = None) -> dict[int, float]:
        row = self._policy.probabilities(self._policy.game.hold([state]), np.arange(1))[0]
        return {action: float(row[action]) for action in state.legal_actions()}
