"""Runs real scripts once for every outcome of every coin, and adds up exact probabilities.

It stands in for the runtime only: coins, devices and mailboxes. Randomizers' laws are written
out here afresh, so that they check the ones in the reductions.
"""

import math
import types
from collections import defaultdict, deque
from fractions import Fraction
from itertools import pairwise

import numpy as np
from deniable.actors import Network, Users
from deniable.mechanisms import Answers, AtMost, Rows, TableRandomizer
from deniable.transcripts import Each

HALF = Fraction(1, 2)
LN3 = math.nextafter(math.log(3), 0)  # at which a bit is flipped with probability 1/4 exactly


def law_of(experiment):
    """The exact law of `experiment(choose)`, where `choose` draws from {value: probability}."""
    law, unexplored = defaultdict(Fraction), [[]]
    while unexplored:
        path, chances = unexplored.pop(), []

        def choose(options, path=path, chances=chances):
            possible = [(value, chance) for value, chance in options.items() if chance]
            if len(chances) == len(path):
                unexplored.extend([*path, other] for other in range(1, len(possible)))
                path.append(0)
            value, chance = possible[path[len(chances)]]
            chances.append(chance)
            return value

        outcome = experiment(choose)
        law[outcome] += math.prod(chances)
    assert sum(law.values()) == 1
    return dict(law)


def finish(*scripts):
    """Step the scripts in turn until the first returns, and give every result by then."""
    results = {}
    while 0 not in results:
        for index, script in reversed([*enumerate(scripts)]):
            try:
                if index not in results:
                    script.send(None)
            except StopIteration as stop:
                results[index] = stop.value
    for script in scripts:
        script.close()
    return results


class Tosses:
    """Coins. Those that share `drawn` agree; `cuts` are where a uniform draw may be compared."""

    def __init__(self, choose, drawn=None, cuts=()):
        self._choose, self._drawn, self._next = choose, [] if drawn is None else drawn, 0
        self._spans = {float(a + b) / 2: b - a for a, b in pairwise(sorted({0, 1, *cuts}))}

    def _draw(self, options, size, kind):
        start, self._next = self._next, self._next + size
        self._drawn += [self._choose(options) for _ in range(self._next - len(self._drawn))]
        return np.array(self._drawn[start : self._next], kind)

    def bernoulli(self, chance, size):
        return self._draw({True: Fraction(chance), False: 1 - Fraction(chance)}, size, bool)

    def bits(self, size):
        return self.bernoulli(HALF, size)

    def uniform(self, size):
        return self._draw(self._spans, size, float)

    def permutation(self, count):
        return np.arange(count)  # users are drawn independently, so their order is of no account


def reports_of(mechanism, answer):
    """{report: probability} for one true answer, to a mechanism with no past."""
    if isinstance(mechanism, TableRandomizer):
        row = mechanism.ticks[list(mechanism.inputs).index(answer)].tolist()
        return {y: Fraction(ticks, 2**62) for y, ticks in zip(mechanism.outputs, row, strict=True)}
    response = mechanism.mechanism if isinstance(mechanism, AtMost) else mechanism
    options, flip = list(response.options), Fraction(response.flip_probability)
    if answer is None:
        return dict.fromkeys(options, Fraction(1, len(options)))
    return {y: 1 - flip if y == answer else flip / (len(options) - 1) for y in options}


class Population:
    """An analyst whose users' data are drawn independently from {datum's index: probability}.

    With `rejection`, a user is drawn given that their report is not `rejection(mechanism)`: the
    law that retrying with fresh users comes to, without its endless tree.
    """

    network = Network()

    def __init__(self, choose, data, law, *, users=3, cuts=(), rejection=None):
        self.coins = Tosses(choose, cuts=cuts)
        self.users = Users(range(users), self.coins)
        self._choose, self._data, self._law, self._rejection = choose, data, law, rejection
        self._held, self.mechanisms = {}, []

    def _report(self, user, question, mechanism):
        def reports(index):
            return reports_of(mechanism, question.answer(self._data[index]))

        if self._rejection is None:
            if user not in self._held:
                self._held[user] = self._choose(self._law)
            return self._choose(reports(self._held[user]))
        assert user not in self._held
        self._held[user], mixed = None, defaultdict(Fraction)
        for index, share in self._law.items():
            for report, chance in reports(index).items():
                mixed[report] += share * chance
        accepted = 1 - mixed.pop(self._rejection(mechanism))
        return self._choose({report: chance / accepted for report, chance in mixed.items()})

    async def ask(self, who, question, mechanism):
        users, said = Rows([who] if isinstance(who, int) else who), []
        self.mechanisms.append(mechanism)
        for place, user in enumerate(users):
            own = {k: v.values[place] for k, v in question.parameters.items() if type(v) is Each}
            said.append(self._report(user, question(**own), mechanism))
        return Answers(mechanism, mechanism.accept(said), users)

    async def ask_all(self, asks, timeout=None):
        return [await self.ask(*ask) for ask in asks]


@types.coroutine
def _pause():
    yield


class Station:
    """A party or a functionality. All stations of one run share `mail` and `public`."""

    def __init__(self, choose, address, mail, public):
        self.address, self._choose, self._mail, self._public = address, choose, mail, public
        self.coins, self.private_coins = None, Tosses(choose)

    @classmethod
    def several(cls, choose, *addresses):
        mail, public = defaultdict(deque), defaultdict(list)
        return [cls(choose, address, mail, public) for address in addresses]

    def shared_coins(self, label):
        return Tosses(self._choose, self._public[label])

    async def send(self, to, message):
        self._mail[to].append(message)

    async def receive(self, kind, sender=None):
        while not self._mail[self.address]:
            await _pause()
        return self._mail[self.address].popleft()
