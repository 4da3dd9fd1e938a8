"""Two-party samplers whose outputs are right, and whose views show more than the output.

Bug 13: each party sees its own draw beside the output.

    deniable probe examples/bugs/sampling.py:own_draw

Bug 14: both parties see how many trials it took.

    deniable probe examples/bugs/sampling.py:trial_count
"""

from deniable.protocols.two_party import l1_sample, leaky_l1_sample, leaky_l2_sample, lp_sample

own_draw, own_draw_repaired = leaky_l1_sample, l1_sample
trial_count, trial_count_repaired = leaky_l2_sample, lp_sample
