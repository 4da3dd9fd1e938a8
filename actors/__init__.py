"""Write protocols as async scripts, run them, and replay them."""

from ..mechanisms import BudgetError
from ._asking import Request
from ._bound import Bound, Options
from ._data import Coded
from ._errors import DataError, DataWarning, DeadlockError, ModelError, QuestionError, ScriptError
from ._groups import Holder, Users
from ._network import Network
from ._outcome import Comparison, Instance, Run
from ._private_views import PrivateView
from ._protocol import Protocol, protocol
from ._questions import Question, datum, each, question
from ._replay import Difference, Replay, replay
from ._roles import Actor, Analyst, Curator, Functionality, Party, User, functionality

__all__ = [
    "Actor",
    "Analyst",
    "Bound",
    "BudgetError",
    "Coded",
    "Comparison",
    "Curator",
    "DataError",
    "DataWarning",
    "DeadlockError",
    "Difference",
    "Functionality",
    "Holder",
    "Instance",
    "ModelError",
    "Network",
    "Options",
    "Party",
    "PrivateView",
    "Protocol",
    "Question",
    "QuestionError",
    "Replay",
    "Request",
    "Run",
    "ScriptError",
    "User",
    "Users",
    "datum",
    "each",
    "functionality",
    "protocol",
    "question",
    "replay",
]
