"""The error that a user can fix."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in the input, the settings or the set-up. The message names the cause and the fix."""


class Unavailable(UserError):
    """A service that the run needs does not answer. The same command may succeed later."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a mistyped name, which suggests the nearest real one."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)
    return UserError(f"Unknown {kind} '{name}'." + (f" Did you mean '{nearest[0]}'?" if nearest else ""))
