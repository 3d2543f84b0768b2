"""What one place in the program can say. It is worked out from code alone, and data only selects in it."""

from __future__ import annotations

from typing import NamedTuple

from ..template import Template


class Wording(NamedTuple):
    whole: tuple[Template, ...] = ()
    """Each counts if it accounts for the whole message. The most telling stands first."""
    within: tuple[Template, ...] = ()
    """Each counts if it stands in the message, around which a class or a logger has put something."""
    names: tuple[Template, ...] = ()
    """What the statement calls its values, where it has no words of its own."""
    is_public: bool = False
    """Whether the statement stands in public code, and so may repeat another exception's text."""

    @property
    def wraps(self) -> bool:
        """Whether the statement may put the exception that it wraps into its message."""
        return any(template.wraps for template in (*self.whole, *self.within, *self.names))
