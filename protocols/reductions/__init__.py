"""Ways to turn a protocol of one model into a protocol of another."""

from ._bits import BitProtocol, Side, deal, sides
from ._channels import (
    Channel,
    PartyChannel,
    Send,
    UserChannel,
    user_advantage,
    wire,
    wire_advantage,
)
from ._coders import (
    Coder,
    ample_uses,
    lead,
    majority_error,
    margin,
    repeat,
    repetitions,
    rewind,
    run_coded,
    run_locally,
    uncoded,
    vote,
    vote_uses,
)
from ._fresh import OutOfUsersError, Unfinished
from ._one_bit import Acceptance, one_bit, one_bit_epsilon
from ._over_channel import Calibration, calibrate, over_channel
from ._sequential import sequentialize, sequentialized_users

__all__ = [
    "Acceptance",
    "BitProtocol",
    "Calibration",
    "Channel",
    "Coder",
    "OutOfUsersError",
    "PartyChannel",
    "Send",
    "Side",
    "Unfinished",
    "UserChannel",
    "ample_uses",
    "calibrate",
    "deal",
    "lead",
    "majority_error",
    "margin",
    "one_bit",
    "one_bit_epsilon",
    "over_channel",
    "repeat",
    "repetitions",
    "rewind",
    "run_coded",
    "run_locally",
    "sequentialize",
    "sequentialized_users",
    "sides",
    "uncoded",
    "user_advantage",
    "vote",
    "vote_uses",
    "wire",
    "wire_advantage",
]
