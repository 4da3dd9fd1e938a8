"""The regression of `decode` on 100,000 invented people and six covariates, and two rivals."""

import tempfile
from pathlib import Path

import harness
import numpy as np
from deniable.lab import decode
from deniable.transcripts.export import write_table
from scipy.optimize import minimize
from scipy.special import expit

PEOPLE = 100_000
DESIGN, FORCED_YES, TRUTHFUL = "forced:yes=0.15,no=0.1", 0.15, 0.75
BETA = np.array([-1, 0.5, -0.5, 0.3, 0, 0.2, -0.1])
NAMES = [f"x{number}" for number in range(1, len(BETA))]


def by_optimiser(x, y, *, with_gradient: bool):
    """BFGS on the same likelihood. It gives the coefficients only."""

    def loss(beta):
        g = expit(x @ beta)
        m = FORCED_YES + TRUTHFUL * g
        value = -np.log(np.where(y, m, 1 - m)).mean()
        if not with_gradient:
            return value
        return value, -((y - m) * TRUTHFUL * g * (1 - g) / (m * (1 - m))) @ x / len(y)

    start = np.zeros(x.shape[1])
    return minimize(loss, start, jac=with_gradient, method="BFGS", options={"gtol": 1e-7}).x


def by_bare_loop(x, y):
    """Fisher scoring and the sandwich, with no checks of any kind."""
    beta, step = np.zeros(x.shape[1]), 1.0
    while np.abs(step).max() > 1e-9:
        g = expit(x @ beta)
        m, h = FORCED_YES + TRUTHFUL * g, TRUTHFUL * g * (1 - g)
        slope, inverse = (
            (y - m) * h / (m * (1 - m)),
            np.linalg.inv(x.T * (h * h / (m * (1 - m))) @ x),
        )
        step = inverse @ (slope @ x)
        beta += step
    return beta, np.sqrt(np.diag(inverse @ (x.T * slope**2 @ x) @ inverse))


def main(folder: Path) -> None:
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(PEOPLE), rng.normal(size=(PEOPLE, len(NAMES))).round(4)])
    y = rng.random(PEOPLE) < FORCED_YES + TRUTHFUL * expit(x @ BETA)
    table = {"answer": y} | dict(zip(NAMES, x.T[1:].copy(), strict=True))

    def ours():
        fitted = decode(table, DESIGN, column="answer", covariates=NAMES).regression
        return np.array([estimate.value for estimate in fitted.coefficients.values()])

    rivals = {
        "scipy's BFGS, by differences": lambda: by_optimiser(x, y, with_gradient=False),
        "scipy's BFGS, given the gradient": lambda: by_optimiser(x, y, with_gradient=True),
        "a bare numpy loop": lambda: by_bare_loop(x, y)[0],
    }
    seconds = harness.race({"ours": ours, **rivals}, repeats=5)
    harness.report("Regression on 100,000 rows, in Python", f"{seconds['ours']:.3f} s")
    for name, rival in rivals.items():
        harness.report(
            f"The same by {name}",
            f"{seconds[name]:.3f} s, {seconds[name] / seconds['ours']:.1f}× ours; "
            f"coefficients within {np.abs(rival() - ours()).max():.0e}",
        )

    write_table(table | {"answer": np.where(y, "yes", "no")}, file := folder / "field.csv")
    command = [*harness.DENIABLE, "decode", str(file), "--column", "answer", "--design", DESIGN]
    commands = {
        "The command, from a CSV file": [*command, "--covariates", ",".join(NAMES)],
        "The command, for the share alone": command,
        "The command's start alone (`decode --help`)": [*harness.DENIABLE, "decode", "--help"],
    }
    for name, spent in harness.race_commands(commands, repeats=3).items():
        harness.report(name, f"{spent:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
