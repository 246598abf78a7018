"""The reasons for which a file is withheld."""


class TokenFoundError(Exception):
    """The file contains a token that can't be replaced in place."""


class UninspectableFileError(Exception):
    """Part of the file can't be decoded. The message completes the sentence "The file ..."."""


class EncryptedFileError(UninspectableFileError):
    """Part of the file needs a password."""

    def __init__(self) -> None:
        super().__init__("is encrypted")
