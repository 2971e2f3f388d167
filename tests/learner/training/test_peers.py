"""Several learners, here as threads that talk over loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from torch import distributed

from learner.algorithms import ALGORITHMS
from learner.errors import PeerLost
from learner.players import WorkerPlayer
from learner.replay.shards import deal_out
from learner.settings import LearnerSettings
from learner.training.peers import Peers, nccl_binding
from learner.training.trainer import Trainer
from selfplay.acting.experience import PlayerSettings
from tests.learner.helpers import algorithm_for, training

CPU = LearnerSettings(device="cpu", precision="fp32")
GAMES = {"alphazero": "tic_tac_toe", "muzero": "tic_tac_toe", "td": "pig(winscore=10)"}


def together(work, trainers):
    with ThreadPoolExecutor(len(trainers)) as threads:
        return list(threads.map(work, range(len(trainers)), trainers))


def group_of(algorithm, state=None, count=2):
    trainers, store = [Trainer(algorithm, CPU, seed, count) for seed in range(count)], distributed.HashStore()
    state = state or trainers[0].state()
    together(lambda rank, each: each.join(Peers(store, rank, count, "127.0.0.1", "cpu"), state), trainers)
    return trainers


def networks_of(trainer):
    return {key: array for key, array in trainer.state().items() if key.startswith("network/")}


@pytest.mark.parametrize("optimizer", ["adam", "muon", "muon_adam"])
def test_two_learners_step_as_one_does_on_the_joined_batch(optimizer):
    one = training("tic_tac_toe", "alphazero", batch=64, optimizer=optimizer).train(5)
    two, before = group_of(one.algorithm, one.state()), networks_of(one)
    one.restore(one.state())

    def step(trainer, places):
        samples = one.train_state.buffers["replay"].take(places)
        trainer.algorithm.train_on(trainer.train_state.batch(samples), trainer.train_state, "trained")

    for places in np.arange(3 * 128).reshape(3, 2, 64):
        step(one, places.ravel())
        together(lambda rank, trainer, places=places: step(trainer, places[rank]), two)
    np.testing.assert_equal(*map(networks_of, two))
    for key, expected in networks_of(one).items():
        np.testing.assert_allclose(networks_of(two[0])[key], expected, atol=2e-6, err_msg=key)
    assert max(np.abs(before[key] - array).max() for key, array in networks_of(one).items()) > 1e-3


@pytest.mark.parametrize("kind", ALGORITHMS)
def test_every_algorithm_keeps_two_learners_alike_though_one_gets_fewer_games(kind):
    algorithm = algorithm_for(GAMES.get(kind, "kuhn_poker"), kind, anneal_steps=20)
    trainers, played = group_of(algorithm), np.zeros((2, 2), int)
    players = [WorkerPlayer(algorithm, PlayerSettings(batch=64, precision="fp32"), seed) for seed in range(2)]
    before = networks_of(trainers[0])

    def train(rank, trainer):
        for turn in range(10_000):
            if trainer.has_room and turn % (1 + 2 * rank) == 0:
                players[rank].load(trainer.weights())
                trainer.add(experience := players[rank].play())
                played[rank] += experience.games, experience.moves
            trainer.synchronize([])
            if trainer.step == 12:
                return
            if trainer.can_update:
                trainer.update()

    together(train, trainers)
    assert [(each.step, each.games, each.moves) for each in trainers] == [(12, *played.sum(axis=0))] * 2
    assert played[:, 1].all()
    np.testing.assert_equal(*map(networks_of, trainers))
    assert any((before[key] != array).any() for key, array in networks_of(trainers[0]).items())


def test_one_that_connects_without_the_token_is_refused():
    class Stranger(Peers):
        """It has found the learners' ports, but cannot read their store."""

        def _exchange_proofs(self):
            self._store = SimpleNamespace(get=lambda _: b"a guess")
            super()._exchange_proofs()

    store = distributed.HashStore()
    with ThreadPoolExecutor(2) as threads:
        leader, _ = (
            threads.submit(kind, store, rank, 2, "127.0.0.1", "cpu")
            for rank, kind in enumerate([Peers, Stranger])
        )
        with pytest.raises(PeerLost, match="learner 1 does not have the run's token"):
            leader.result()


def test_nccl_is_bound_to_the_interface_with_the_nodes_address(monkeypatch):
    addresses = {"lo": "127.0.0.1", "eth0": "192.0.2.1", "eth1": "198.51.100.1"}
    interfaces = {
        name: [SimpleNamespace(family=socket.AF_INET, address=each)] for name, each in addresses.items()
    }
    monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
    monkeypatch.delenv("NCCL_SOCKET_IFNAME", raising=False)
    assert nccl_binding("198.51.100.1") == {"NCCL_SOCKET_IFNAME": "=eth1", "NCCL_SOCKET_FAMILY": "AF_INET"}
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "ib0")
    assert (nccl_binding("198.51.100.1"), nccl_binding("127.0.0.1")["NCCL_SOCKET_IFNAME"]) == ({}, "=lo")


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1), (2, 3)])
def test_another_number_of_learners_gets_every_sample_once_and_the_newest_last(before, after):
    algorithm, shards = algorithm_for("kuhn_poker", "dqn", replay_size=600, warm_up=6), []
    for rank in range(before):
        trainer = Trainer(algorithm, CPU, 0, before)
        buffer, numbers = trainer.train_state.buffers["replay"], np.arange(rank, 1000, before)
        buffer.add({name: np.zeros(len(numbers)) for name in buffer.columns} | {"reward": numbers})
        shards.append((trainer.replay_state(), before))
    dealt = []
    for rank in range(after):
        deal_out(trainer := Trainer(algorithm, CPU, 0, after), rank, shards)
        buffer = trainer.train_state.buffers["replay"]
        dealt.append(buffer.take(buffer.newest_places())["reward"])
    assert sorted(np.concatenate(dealt)) == list(range(400, 1000))
    assert all(numbers[-20:].min() > 900 for numbers in dealt)
