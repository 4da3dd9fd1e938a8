"""Where an error happened, in a form that can leave a worker."""

import traceback


def places_of(error: BaseException) -> list[tuple[str, str, int]]:
    """Each frame's module, file and line: a worker's, if the error came from one."""
    return vars(error).get("places") or [
        (frame.f_globals.get("__name__", ""), frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
