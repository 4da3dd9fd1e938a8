"""Records reports by multi-freq-ldpy's clients. Run it where that library is installed."""

import json
from pathlib import Path

import numba
import numpy as np
from multi_freq_ldpy.pure_frequency_oracles import GRR, SS, UE

EPSILON, HOLDERS = 1.0, [2000, 1000, 500, 300, 200, 0]


@numba.njit
def seed(number):
    np.random.seed(number)  # the clients are compiled, and have a generator of their own


if __name__ == "__main__":
    seed(1)
    k, items = len(HOLDERS), np.repeat(np.arange(len(HOLDERS)), HOLDERS).tolist()
    reports = {
        "grr": [GRR.GRR_Client(item, k, EPSILON) for item in items],
        "oue": [UE.UE_Client(item, k, EPSILON, True) for item in items],
        "sue": [UE.UE_Client(item, k, EPSILON, False) for item in items],
        "subset": [SS.SS_Client(item, k, EPSILON) for item in items],
    }
    shares = {
        "grr": GRR.GRR_Aggregator_MI(reports["grr"], k, EPSILON),
        "oue": UE.UE_Aggregator_MI(reports["oue"], EPSILON, True),
        "sue": UE.UE_Aggregator_MI(reports["sue"], EPSILON, False),
        "subset": SS.SS_Aggregator_MI(reports["subset"], k, EPSILON),
    }
    record = {
        "epsilon": EPSILON,
        "holders": HOLDERS,
        "shares": {name: found.tolist() for name, found in shares.items()},
        "reports": {
            name: " ".join("".join(map(str, np.ravel(r).astype(int))) for r in made)
            for name, made in reports.items()
        },
    }
    Path(__file__).with_name("peer-reports.json").write_text(json.dumps(record, indent=1) + "\n")
