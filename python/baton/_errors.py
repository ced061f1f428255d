"""How the package reports failure."""


class Error(RuntimeError):
    """Says where something went wrong, why, and what to do about it."""

    __module__ = "baton"


class PeerFailed(Error):
    """This rank stopped because another did, and that one knows the cause."""
