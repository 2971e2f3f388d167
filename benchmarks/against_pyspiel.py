"""Compare the NashConv of uniform play with pyspiel's own, over every registered game.

    python benchmarks/against_pyspiel.py [--seconds 20] [GAME ...]

Each game is tried at its defaults, and many also at small parameters. Each side runs in a process of its own, under
a limit on CPU time and memory. The exit status is 1 if the two disagree, if ours crashes, or if pyspiel answers a game
that we refuse for no fault of the game's.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
from collections import Counter

import psutil
import pyspiel

import evaluation
from selfplay.errors import InputError
from selfplay.games.enumeration import estimate_histories
from selfplay.games.openspiel.game_strings import game_types

MEMORY_BYTES = 3 * 2**30
# pyspiel holds every history at once, at hundreds of bytes each.
HOPELESS_HISTORIES = 10_000_000
# pyspiel gives a number for these, but it is not the game's NashConv.
WRONG_IN_PYSPIEL = ("imperfect recall", "samples its chance events", "malformed")

SMALL = """
add_noise(epsilon=0.5,seed=1,game=kuhn_poker())
bargaining(max_turns=2,max_num_instances=2)
bargaining(max_turns=2,max_num_instances=2,prob_end=0.25,discount=0.9)
battleship(board_width=2,board_height=2,ship_sizes=[1],ship_values=[1.0],num_shots=2)
battleship(board_width=2,board_height=2,ship_sizes=[2],ship_values=[1.0],num_shots=2,allow_repeated_shots=False)
blotto(coins=4,players=3)
breakthrough(rows=3,columns=2)
cached_tree(game=kuhn_poker())
catch(rows=4,columns=3)
cliff_walking(horizon=5)
clobber(rows=2,columns=3)
coin_game(rows=2,columns=3,episode_length=2,num_coins_per_color=1,num_extra_coin_colors=0)
connect_four(rows=3,columns=3,x_in_row=3)
coop_box_pushing(horizon=1)
coop_to_1p(game=tiny_hanabi())
cursor_go(board_size=2,max_cursor_moves=1)
dark_hex(board_size=2)
dark_hex(board_size=2,gameversion=adh)
dark_hex(board_size=2,obstype=reveal-numturns)
dark_hex_ir(board_size=2)
deep_sea(size=3)
dots_and_boxes(num_rows=1,num_cols=2)
first_sealed_auction(max_value=3,players=3)
go(board_size=2,max_game_length=5)
go_fish(ranks=2,suits=2,initial_cards=1)
go_fish(ranks=3,suits=2,initial_cards=2)
gomoku(size=2,connect=2)
goofspiel(num_cards=3)
goofspiel(num_cards=3,imp_info=True)
goofspiel(num_cards=3,imp_info=True,egocentric=True)
goofspiel(num_cards=3,imp_info=True,players=3,points_order=descending)
goofspiel(num_cards=4,points_order=descending)
hanabi(colors=1,ranks=2,hand_size=1,players=2,max_information_tokens=1,max_life_tokens=1)
havannah(board_size=2)
hex(board_size=2,swap=True)
kuhn_poker(players=4)
laser_tag(horizon=1)
leduc_poker(action_mapping=True)
leduc_poker(suit_isomorphism=True)
leduc_poker(starting_player=1)
liars_dice(dice_sides=3,bidding_rule=reset-quantity)
liars_dice(dice_sides=2,numdice=2)
liars_dice_ir(dice_sides=3)
liars_dice_ir(dice_sides=2)
markov_soccer(horizon=2)
misere(game=kuhn_poker())
misere(game=nim(pile_sizes=1;2))
mnk(m=2,n=3,k=2)
nim(pile_sizes=1;2;3)
normal_form_extensive_game(game=kuhn_poker())
oh_hell(players=3,num_suits=2,num_cards_per_suit=2,num_tricks_fixed=1)
oshi_zumo(coins=3,size=1,horizon=3)
oshi_zumo(coins=4,size=1,min_bid=1)
oware(num_houses_per_player=2,num_seeds_per_house=1)
pathfinding(horizon=3)
phantom_go(board_size=2,max_game_length=3)
pig(winscore=3,horizon=4,diceoutcomes=3)
python_dynamic_routing(max_num_time_step=4)
python_hangman(max_num_incorrect_guesses=1)
python_iterated_prisoners_dilemma(max_game_length=3)
python_liars_poker(hand_length=1,num_digits=2)
python_liars_poker(hand_length=2,num_digits=2)
python_liars_poker(hand_length=1,num_digits=3)
repeated_game(stage_game=matrix_pd(),num_repetitions=2)
repeated_game(stage_game=matrix_pd(),num_repetitions=3)
repeated_game(stage_game=matrix_rps(),num_repetitions=3,recall=3)
repeated_leduc_poker(num_hands=1)
restricted_nash_response(game=kuhn_poker())
sheriff(num_rounds=2,max_bribe=1,max_items=2)
snake(rows=4,columns=4,horizon=2)
social_deduction(players=3,max_rounds=1)
solitaire(depth_limit=1)
start_at(game=tic_tac_toe(),history=4;0;8)
start_at(game=kuhn_poker(),history=0;1)
start_at(game=leduc_poker(),history=0;1;1)
trade_comm(num_items=3)
tiny_bridge_2p(abstracted=True)
turn_based_simultaneous_game(game=matrix_pd())
turn_based_simultaneous_game(game=goofspiel(num_cards=3,imp_info=True))
universal_poker(betting=limit,numRounds=1,blind=1 1,raiseSize=1 ,firstPlayer=1 ,maxRaises=1 ,numSuits=1,numRanks=3,\
numBoardCards=0 )
universal_poker(numSuits=2,numRanks=2,stack=300 300)
universal_poker(numSuits=2,numRanks=2,stack=4 4,blind=1 1,bettingAbstraction=fullgame)
universal_poker(numSuits=2,numRanks=3,numHoleCards=2,stack=200 200)
y(board_size=3)
yacht(num_dice=1,dice_sides=1,rolls_per_turn=1)
zerosum(game=matrix_pd())
zerosum(game=first_sealed_auction(max_value=3))
""".strip().splitlines()


def ours(name):
    try:
        tree = evaluation.GameTree.from_game(name)
    except InputError as error:
        return "refused: " + getattr(error, "cause", str(error))
    return float(evaluation.nash_conv(tree, tree.uniform_policy()))


def theirs(name):
    rules = pyspiel.load_game_as_turn_based(name)
    if estimate_histories(rules, HOPELESS_HISTORIES) > HOPELESS_HISTORIES:
        return "too large"
    return pyspiel.nash_conv(rules, pyspiel.UniformPolicy(), True)


def limited(side, name, seconds):
    """A number, or words that say why there is none."""

    def answer():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY_BYTES,) * 2)
        try:
            sender.send(side(name))
        except Exception as error:
            sender.send(f"crashed: {type(error).__name__}: {error}".splitlines()[0])

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=answer)
    process.start()
    process.join()
    if receiver.poll():
        return receiver.recv()
    return "out of time" if process.exitcode == -9 else f"crashed: signal {-process.exitcode}"


def verdict(our, their):
    if isinstance(our, float):
        return "only ours" if isinstance(their, str) else "equal" if abs(our - their) < 1e-7 else "DIFFERENT"
    if our.startswith("crashed"):
        return "CRASHED"
    if isinstance(their, str):
        return "neither"
    return "pyspiel unsound" if any(cause in our for cause in WRONG_IN_PYSPIEL) else "MISSING"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("games", nargs="*")
    parser.add_argument("--seconds", type=int, default=20, help="of CPU, for each side of each game")
    arguments = parser.parse_args()
    defaults = [name for name, kind in game_types().items() if kind.default_loadable]
    verdicts = Counter()
    with tempfile.TemporaryDirectory() as os.environ["SELFPLAY_CACHE"]:
        for name in ("kuhn_poker", "catch(rows=2,columns=2)"):  # kernels load once, before the forks
            ours(name)
        for name in arguments.games or SMALL + defaults:
            our, their = (limited(side, name, arguments.seconds) for side in (ours, theirs))
            verdicts[verdict(our, their)] += 1
            print(f"{verdict(our, their)}\t{name}\t{our}\t{their}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in verdicts.most_common()))
    sys.exit(any(word.isupper() for word in verdicts))


if __name__ == "__main__":
    main()
