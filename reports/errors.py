"""The error for a stored file that cannot be used."""


class RecordError(ValueError):
    """A results or history file cannot be read or drawn. The message names the file and the cause."""


class NewerFormatError(RecordError):
    """The file is sound as far as anyone here can tell, but a later release wrote it."""
