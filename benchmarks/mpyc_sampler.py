"""One party of a weighted sampler on MPyC, the peer of bench_sampling.py, which starts three.

    python mpyc_sampler.py POWER LOG_N -P127.0.0.1:PORT (three times) -I PARTY --no-log

Parties 0 and 1 hold 16-bit weights. MPyC hides nothing among two, so a third takes part.
A secret point is found among the secret running totals: first its row, then its column.
"""

import json
import sys
import time

import numpy as np
from mpyc.runtime import mpc

WEIGHT_BITS, KAPPA = 16, 40


def one_hot(secint, totals, point):
    """Marks the first total that is above the point, by binary search."""
    marks = secint.array(np.ones(1, int))
    while len(marks) < len(totals):
        middles = totals.reshape(len(marks), 2, -1)[:, 0, -1]
        upper = marks * ((marks @ middles) * 2**KAPPA <= point)
        marks = np.stack((marks - upper, upper), axis=1).reshape(-1)
    return marks


async def main(power, log_n):
    secint = mpc.SecInt(power * (WEIGHT_BITS + 1) + log_n + KAPPA + 1)
    own = np.random.default_rng(mpc.pid).integers(2**WEIGHT_BITS, size=2**log_n)
    await mpc.start()
    began = time.process_time()
    first, second = mpc.input(secint.array(own), senders=[0, 1])
    both = first + second
    totals = np.cumsum(both * both if power == 2 else both).reshape(-1, 2 ** (log_n // 2))
    rows, columns = totals.shape
    point = mpc.from_bits(mpc.random_bits(secint, KAPPA)) * totals[rows - 1, columns - 1]
    row = one_hot(secint, totals[:, columns - 1], point)
    column = one_hot(secint, row @ totals, point)
    await mpc.output((row @ np.arange(rows)) * columns + column @ np.arange(columns))
    spent = time.process_time() - began
    sent = sum(other.protocol.nbytes_sent for other in mpc.parties if other.pid != mpc.pid)
    await mpc.shutdown()
    print(json.dumps({"bytes": sent, "cpu_s": spent}))


if __name__ == "__main__":
    serve = mpc._loop.create_server  # left alone, MPyC would listen on every interface
    mpc._loop.create_server = lambda make, **options: serve(make, host="127.0.0.1", **options)
    mpc.run(main(int(sys.argv[1]), int(sys.argv[2])))
