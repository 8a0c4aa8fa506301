"""Keeps a ledger in step with a store that other processes may write to as well."""

from collections.abc import Sequence

from activesindy.campaign.ledger import Ledger
from activesindy.campaign.store import Event, Store


class Journal:
    """The one way in which a campaign's state is read and changed."""

    def __init__(self, store: Store, empty: Ledger) -> None:
        self.store = store
        self.last_read = empty

    def read(self) -> Ledger:
        """The state now, with whatever other processes have added."""
        known = self.last_read
        self.last_read = ledger = known.after(*self.store.read(known.position))
        return ledger

    def write(self, events: Sequence[Event], *, based_on: Ledger | None = None) -> Ledger | None:
        """Check events against the state, commit them together, and return the new state.

        Args:
            events: What happened.
            based_on: The state from which a proposal was worked out. If other experiments were proposed since, it
                may repeat one of them, so nothing is written and None is returned.
        """
        while True:
            before = self.read()
            if based_on is not None and len(before.entries) != len(based_on.entries):
                return None
            after = before.after(*events)
            if self.store.append(before.position, events):
                self.last_read = after
                return after
