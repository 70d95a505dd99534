"""The one exception for mistakes that a user can mend."""


class HidecError(ValueError):
    """Bad input or a bad request. The message names the cause and the remedy."""
