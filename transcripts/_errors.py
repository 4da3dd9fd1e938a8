"""Whose fault it is: the file's, or the value's."""


class TranscriptError(ValueError):
    """A file is not a transcript, or not the one that was written."""


class UnrecordableError(TypeError):
    """A script tried to say something that a transcript cannot hold."""
