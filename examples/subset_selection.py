"""An audit of released code: subset selection in multi-freq-ldpy 0.2.5, which claims ε = 1.

The subset is right, but a true item that is in it always comes first.

    pip install multi-freq-ldpy==0.2.5
    deniable probe examples/subset_selection.py:released --epsilon 1 --inputs '[0, 1]'
    deniable probe examples/subset_selection.py:sorted_first --epsilon 1 --inputs '[0, 1]'
"""

from multi_freq_ldpy.pure_frequency_oracles.SS import SS_Client

ITEMS = 16


def released(item):
    return SS_Client(item, ITEMS, 1.0)


def sorted_first(item):
    """The repair: a subset has no order to show."""
    return sorted(released(item))
