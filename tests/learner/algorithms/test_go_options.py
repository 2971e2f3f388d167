"""Final targets and playout cap randomisation."""

import numpy as np
import pytest

from selfplay.errors import InputError
from tests.learner.helpers import algorithm_for, training

GO = "go(board_size=3,komi=0.5)"
SEARCH = {"simulations": 8}


def played(run, rounds):
    run.player.load(run.trainer.weights())
    return [run.player.play() for _ in range(rounds)]


def joined(experiences):
    batches = [each.samples["replay"] for each in experiences if each.samples]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def test_each_sample_holds_the_end_of_its_own_game_as_its_mover_sees_it():
    targets = {"ownership": 1, "score": 1}
    run = training(GO, "alphazero", batch=8, search=SEARCH, outcome_weight=1, final_targets=targets)
    samples = joined(played(run, 5))
    assert samples["ended"].all()
    lead = samples["ownership"].sum(axis=1) + np.where(samples["features"][:, -2], -0.5, 0.5)
    np.testing.assert_allclose(samples["score"][:, 0], lead / (abs(lead) + 3), atol=1e-6)
    decided = abs(samples["value"][:, 0]) > 0.5  # a repeated position is a draw
    assert decided.sum() > 200
    np.testing.assert_allclose(samples["value"][decided, 0], np.sign(lead[decided]), atol=1e-5)


def test_a_boardnet_learns_who_will_own_each_point():
    network = {"kind": "boardnet", "width": 16, "depth": 2, "global_pooling": True}
    settings = {"search": SEARCH, "final_targets": {"ownership": 2}, "batch_size": 64, "learning_rate": 0.005}
    run = training(GO, "alphazero", batch=16, network=network, resign_at=0.9, **settings)
    for _ in range(20):
        if (metrics := run.train(run.trainer.step + 50).take_metrics())["ownership_loss"] < 0.55:
            break
    assert metrics["ownership_loss"] < 0.55  # ln 2 = 0.69 without knowledge
    assert 0 <= metrics["resign_error"] < 0.3


def test_only_full_searches_are_trained_on():
    settings = {"search": SEARCH, "full_search_share": 0.25, "quick_simulations": 2, "outcome_weight": 0}
    experiences = played(training("tic_tac_toe", "alphazero", batch=4, **settings), 20)
    moves, samples = sum(each.moves for each in experiences), len(joined(experiences)["policy"])
    assert samples == pytest.approx(moves / 4, rel=0.25)
    assert sum(each.work["simulations"] for each in experiences) == 8 * samples + 2 * (moves - samples)


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        (GO, {"final_targets": {"owner": 1}}, "supplies ownership and score"),
        ("tic_tac_toe", {"final_targets": {"score": 1}}, "supplies none"),
        ("kuhn_poker", {"resign_at": 0.9}, "nothing hidden"),
        (GO, {"muon_block": 64}, "needs the optimizer muon"),
        (GO, {"quick_simulations": 2}, "full_search_share below 1"),
        (GO, {"full_search_share": 0.5, "quick_simulations": 32}, "fewer than"),
        ("connect_four", {"network": {"kind": "boardnet"}}, "an action for each cell"),
        (GO, {"network": {"global_pooling": True}}, "for kind: boardnet"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(game, settings, message):
    with pytest.raises((InputError, ValueError), match=message):
        algorithm_for(game, "alphazero", **settings)
