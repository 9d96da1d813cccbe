"""The error for an object that the simulated API server cannot accept."""


class ManifestError(ValueError):
    """A manifest is malformed. The message names the field."""
