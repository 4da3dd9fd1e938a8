"""Statistical checks. A correct sampler fails each on at most one seed in 10⁹."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-9


def assert_law(draws, law):
    """Chi-square test of `draws` against {value: probability}; all rare values share one cell."""
    values, counts = np.unique(np.asarray(draws), return_counts=True)
    seen, total = dict(zip(values.tolist(), counts.tolist(), strict=True)), len(draws)
    common = [value for value, chance in law.items() if chance * total >= 20]
    observed = [seen.get(value, 0) for value in common]
    expected = [law[value] * total for value in common]
    rest, rest_expected = total - sum(observed), max(0.0, total - sum(expected))
    assert stats.poisson.sf(rest - 1, rest_expected + 1e-9) > FALSE_ALARM / 2
    statistic = sum((o - e) ** 2 / e for o, e in zip(observed, expected, strict=True))
    assert stats.chi2.sf(statistic, len(common)) > FALSE_ALARM / 2, (observed, expected)
