from learner import AlphaZero


class Late(AlphaZero):
    def losses(self, outputs, batch, state):
        if state.step == 90:
            raise MemoryError("out of memory")
        return super().losses(outputs, batch, state)
