"""The one exception that callers are expected to catch."""


class InputError(ValueError):
    """A dataset, environment, policy or option cannot be used. The message names the cause."""
