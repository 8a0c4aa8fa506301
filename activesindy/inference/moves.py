"""The moves that derive terms which the user did not list. Each keeps to what a structure allows."""

from activesindy.inference.forms.growth import new_shapes
from activesindy.inference.reactions.growth import intermediates, masked_reactions, new_reactions
from activesindy.inference.search import Move
from activesindy.likelihood.protocol import Residuals

MOVES: tuple[Move, ...] = (new_shapes, new_reactions, intermediates, masked_reactions)


def explains(after: Residuals, before: Residuals) -> bool:
    """Whether new terms account for most of what was left before. If not, they only imitate the cause."""
    return not after.large.any() or after.share.max() < 0.5 * before.share.max()
