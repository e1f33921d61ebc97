"""The exception that commands report without a traceback."""


class UserError(Exception):
    """An error in the user's files, options or environment. The message gives cause and fix."""
