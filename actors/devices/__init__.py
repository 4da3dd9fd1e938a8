"""The devices: the only place where data meets questions and private coins.

A frozen request goes in, and reports come out. True answers never leave this package.
"""

from ._batch import BatchDevices
from ._intercepted import Intercept, InterceptedDevices, Passage
from ._interface import DeviceError, DeviceRequest, Devices, Priced, coins_label, encoder_of
from ._recorded import RecordedDevices
from ._tasks import TaskDevices

__all__ = [
    "BatchDevices",
    "DeviceError",
    "DeviceRequest",
    "Devices",
    "Intercept",
    "InterceptedDevices",
    "Passage",
    "Priced",
    "RecordedDevices",
    "TaskDevices",
    "coins_label",
    "encoder_of",
]
