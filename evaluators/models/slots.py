"""A limit on calls in flight that halves under a rate limit and grows back once it clears."""

import asyncio
from collections import deque

GROWTH_PER_ANSWER = 0.2


class Slots:
    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self._taken = 0
        self._cuts = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def take(self) -> int:
        """Returns a stamp to hand to `slow_down`."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._hand_out()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back()
            raise
        return self._cuts

    def give_back(self) -> None:
        self._taken -= 1
        self._hand_out()

    def speed_up(self) -> None:
        self.limit = min(self.most, self.limit + GROWTH_PER_ANSWER)

    def slow_down(self, stamp: int) -> None:
        # Calls sent before the last cut were refused at the old limit, and say nothing of the new
        # one.
        if stamp == self._cuts:
            self._cuts += 1
            self.limit = max(1.0, self.limit / 2)

    def _hand_out(self) -> None:
        while self._waiting and self._taken < int(self.limit):
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._taken += 1
                turn.set_result(None)
