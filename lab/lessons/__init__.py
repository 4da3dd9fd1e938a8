"""The course. Each lesson is a Markdown file in this folder; `_cells.py` describes the format.

`teach` runs one. `diagram`, `plot`, `say`, `source`, `survey` and `table` are for the code in it.
"""

from ._answers import Tally, read_answers, tally_of
from ._cells import Cell, Lesson, LessonError, find_lesson, lessons
from ._notebook import as_notebook
from ._outputs import diagram, plot, say, source, survey, table
from ._page import as_page
from ._running import Done, teach
from ._terminal import as_text

__all__ = [
    "Cell",
    "Done",
    "Lesson",
    "LessonError",
    "Tally",
    "as_notebook",
    "as_page",
    "as_text",
    "diagram",
    "find_lesson",
    "lessons",
    "plot",
    "read_answers",
    "say",
    "source",
    "survey",
    "table",
    "tally_of",
    "teach",
]
