"""Times other libraries' frequency oracles. bench_everyday.py runs it in their environment.

    python ldp_peers.py ORACLE:CATEGORIES ...

Prints each library's CPU seconds for one user, from randomizing to the estimate, as JSON. A
library is timed on as many users as it gets through in about a quarter of a second.
"""

import json
import math
import sys
import warnings

from harness import cpu_seconds

import numpy as np  # isort: skip

EPSILON = 1.0


def multi_freq_ldpy(oracle, k):
    from multi_freq_ldpy.pure_frequency_oracles import GRR, LH, SS, UE

    return {
        "grr": lambda items: GRR.GRR_Aggregator_MI(
            [GRR.GRR_Client(x, k, EPSILON) for x in items], k, EPSILON
        ),
        "oue": lambda items: UE.UE_Aggregator_MI(
            [UE.UE_Client(x, k, EPSILON, True) for x in items], EPSILON
        ),
        "olh": lambda items: LH.LH_Aggregator_MI(
            [LH.LH_Client(x, k, EPSILON, True) for x in items], k, EPSILON
        ),
        "subset": lambda items: SS.SS_Aggregator_MI(
            [SS.SS_Client(x, k, EPSILON) for x in items], k, EPSILON
        ),
    }.get(oracle)


def pure_ldp(oracle, k):
    import pure_ldp.frequency_oracles as library

    def ends():
        if oracle == "hadamard":
            server = library.HadamardResponseServer(EPSILON, k)
            return library.HadamardResponseClient(EPSILON, k, server.get_hash_funcs()), server
        prefix, options = {
            "grr": ("DE", {}),
            "oue": ("UE", {"use_oue": True}),
            "olh": ("LH", {"use_olh": True}),
        }[oracle]
        return [getattr(library, prefix + e)(EPSILON, k, **options) for e in ("Client", "Server")]

    def run(items):
        client, server = ends()
        for item in items:
            server.aggregate(client.privatise(item + 1))
        return server.estimate_all(range(1, k + 1), suppress_warnings=True)

    return None if oracle == "subset" else run


def opendp(oracle, k):
    import opendp.prelude as dp

    dp.enable_features("contrib")

    def run(items):
        truthful = 1 / (1 + (k - 1) * math.exp(-EPSILON))
        respond = dp.m.make_randomized_response(list(range(k)), truthful)
        return np.bincount([respond(item) for item in items], minlength=k)

    return run if oracle == "grr" else None


def seconds_for_each_user(run, k):
    weights = 1 / np.arange(1, k + 1)
    items = np.random.default_rng(0).choice(k, 10**6, p=weights / weights.sum()).tolist()
    run(items[:64])  # compiles what numba must
    users = 256
    while (spent := cpu_seconds(lambda: run(items[:users]), 1)) < 0.1 and users < len(items) / 4:  # noqa: B023
        users *= 4
    return min(spent, cpu_seconds(lambda: run(items[:users]), 1)) / users


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = {}
    for work in sys.argv[1:]:
        oracle, k = work.split(":")[0], int(work.split(":")[1])
        runs = {peer.__name__: peer(oracle, k) for peer in (multi_freq_ldpy, pure_ldp, opendp)}
        found[work] = {name: seconds_for_each_user(run, k) for name, run in runs.items() if run}
    print(json.dumps(found))
