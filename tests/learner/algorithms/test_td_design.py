from pathlib import Path

import numpy as np
import pytest

from cluster.jobs.loading import load_job
from learner.algorithms.choice import default_algorithm
from learner.training.local import LocalTraining
from selfplay.acting.openings import sample_features
from selfplay.games import load_game
from selfplay.networks.model import Model
from selfplay.networks.runtimes.inference import Inference
from tests.selfplay import hog

HOG = Path(hog.__file__).read_text()
SHOWS_DICE = "seen[self.players, self.dice] = 1"


@pytest.mark.parametrize(
    ("game", "kind"),
    [("backgammon", "td"), ("pig(players=3)", "td"), ("catch", "alphazero"), ("banqi", "alphazero")],
)
def test_td_is_the_default_where_chance_follows_moves_that_the_game_shows(game, kind):
    assert default_algorithm(load_game(game)).kind == kind


@pytest.mark.parametrize("backend", ["table", "openspiel"])
@pytest.mark.parametrize(
    ("line", "kind"), [(SHOWS_DICE, "td"), ("pass", "alphazero"), ("assert not self.dice", "alphazero")]
)
def test_a_users_game_that_td_cannot_look_at_gets_alphazero(line, kind, backend):
    assert default_algorithm(load_game("hog.py:Hog", backend, HOG.replace(SHOWS_DICE, line))).kind == kind


def job_for(game, **sections):
    return load_job({"game": game, "stop": {"steps": 1000}} | sections).job


def test_a_longer_run_takes_larger_batches_at_a_higher_rate():
    short, long = (job_for("backgammon", stop={"steps": steps}).algorithm for steps in (100, 100_000))
    assert short.batch_size < long.batch_size and short.learning_rate < long.learning_rate


def test_few_options_need_more_exploration_and_many_actions_less_imitation():
    few, many = (job_for(game).algorithm for game in ("pig", "backgammon"))
    assert few.epsilon > 5 * many.epsilon and few.imitation > many.imitation > 0
    assert many.cut_traces and not few.cut_traces


def test_no_schedule_or_layer_is_added_to_what_the_job_gives():
    given = {"kind": "td", "epsilon": 0, "outcome_weight": 1, "optimizer": "adam", "imitation": 0}
    job = job_for("pig", algorithm=given, network={"width": 8})
    assert job.algorithm.model_dump().items() >= given.items()
    assert (
        job.algorithm.final_epsilon is job.algorithm.final_outcome_weight is job.network.first_width is None
    )


def test_values_are_by_seat_where_all_see_one_tensor_and_still_come_with_the_movers_first():
    assert not job_for("backgammon").network.values_by_seat
    loaded = load_job({"game": "pig(players=3)", "stop": {"steps": 1000}})
    architecture = loaded.algorithm.architecture
    weights = {name: np.zeros(shape, np.float32) for name, shape in architecture.export.shapes.items()}
    weights["head.bias"][:] = 0.1, 0.2, 0.3
    features = np.eye(loaded.game.spec.features, dtype=np.float32)[-3:]  # each player to move
    found = Inference(Model(architecture, weights)).outputs(features)["value"]
    np.testing.assert_allclose(found, [[0.1, 0.2, 0.3], [0.2, 0.3, 0.1], [0.3, 0.1, 0.2]])


def test_values_start_small_where_returns_are_far_inside_the_bounds(tmp_path):
    def first_values(most):
        (file := tmp_path / f"hog{most}.py").write_text(HOG.replace("(0, 20)", f"(0, {most})"))
        algorithm = load_job({"game": f"{file}:Hog", "stop": {"steps": 1000}}).algorithm
        model = LocalTraining(algorithm).trainer.model()
        return np.abs(Inference(model)(sample_features(algorithm.game, 8)).values).mean()

    assert first_values(100_000) < first_values(20) / 50
