"""The exception for errors that a user can cause."""


class PcwtError(Exception):
    """Invalid input. The message is one or two sentences that name the file and the cause.

    It names a parameter in backticks, as `name` or `name=value`, and never a flag. The command
    line substitutes the flag (`pcwt.cli.terminal`).
    """


def prefix_message(subject: object, error: Exception) -> str:
    """The message of `error`, starting with `subject`, such as the path of the invalid file."""
    return str(error) if str(error).startswith(str(subject)) else f"{subject}: {error}"
