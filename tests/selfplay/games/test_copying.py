import copy
import pickle

import numpy as np

from selfplay.games.custom.copying import copied
from selfplay.user_code import UserFile

SOURCE = """
import collections, dataclasses, enum
import numpy as np

class Suit(enum.Enum):
    HEARTS = 1

@dataclasses.dataclass(frozen=True)
class Card:
    suit: Suit
    marks: tuple

class Slotted:
    __slots__ = ("cards",)

class Pile(list):
    pass

class Counted:
    copies = 0
    def __deepcopy__(self, memo):
        twin = Counted()
        twin.copies = self.copies + 1
        return twin

class Position:
    def __init__(self):
        self.hands = [[1, 2], [Card(Suit.HEARTS, (1, [2]))]]
        self.mine = self.hands[0]
        self.board = np.arange(6).reshape(2, 3).T
        self.piles = np.array([[1], [2, 3]], object)
        self.by_name = {"board": self.board, (1, 2): {3}, "owner": self}
        self.queue, self.pile, self.counted = collections.deque([self.mine]), Pile([4]), Counted()
        self.slotted = Slotted()
        self.slotted.cards = self.hands
"""


def test_a_position_is_copied_as_deepcopy_copies_it():
    position = UserFile("position.py", SOURCE).module.Position()
    twin = copied(position, {})
    assert pickle.dumps(twin) == pickle.dumps(copy.deepcopy(position))  # a pickle also records what is shared
    assert twin.mine is twin.hands[0] is twin.queue[0] is twin.slotted.cards[0]
    assert twin.by_name["owner"] is twin
    assert twin.counted.copies == 1

    before = pickle.dumps(position)
    for changed in (twin.mine, twin.hands[1][0].marks[1], twin.piles[0], twin.pile, twin.by_name[1, 2]):
        changed.clear()
    twin.board += np.int64(1)
    assert pickle.dumps(position) == before
