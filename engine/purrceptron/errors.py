"""Errors whose message is written for the user. The command line prints them without a traceback."""


class PurrceptronError(Exception):
    """Something the user can put right."""


class SettingsError(PurrceptronError, ValueError):
    """A network, training or recipe setting is out of range or unknown."""


class DataError(PurrceptronError, ValueError):
    """Samples or labels cannot be read or used."""


class FileError(PurrceptronError, OSError):
    """One of our own files is missing, damaged or too new, or cannot be written."""


class BackendError(PurrceptronError, RuntimeError):
    """A backend is unknown or cannot run here."""


class DivergenceError(PurrceptronError, ArithmeticError):
    """The loss or the weights stopped being finite."""
