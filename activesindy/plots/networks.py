"""A reaction network as a graph."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path

from activesindy.data.arrays import Floats, Ints
from activesindy.inference.model import Model
from activesindy.inference.network import Reaction
from activesindy.plots import labels
from activesindy.plots.layout import COLOURS, check_subject, subplots

LINK, LETTER = 0.6, 0.1
"""The inches from a species to its reaction, and those that each letter of a name takes."""
SURE = 0.95
LAYOUTS = 12
"""So many are tried, and the one with the fewest crossings is drawn."""
_FLOW = {"arrowstyle": "-|>", "color": "0.15"}
_STYLES: dict[str, dict[str, Any]] = {
    "made": _FLOW,
    "lost": _FLOW,
    "used": {**_FLOW, "arrowstyle": "-"},
    "regained": {"arrowstyle": "<|-", "edgecolor": "0.15", "facecolor": "white"},
    "raises": {**_FLOW, "color": COLOURS[2], "linestyle": "--"},
    "lowers": {"arrowstyle": "-[,widthB=0.35,lengthB=0", "color": COLOURS[1], "linestyle": "--"},
}
"""By the role of a species in a reaction. A reactant is lost if nothing is made, and regained by the reverse."""
_MODIFIERS = ("raises", "lowers")


class _Link(NamedTuple):
    """A line between a species and a reaction, each given by its place among all nodes."""

    species: int
    reaction: int
    role: str
    molecules: float = 1


def network(model: Model, *, ax: Axes | None = None) -> Figure:
    """A network's species, joined through a numbered box for each of `model.reactions`.

    A reaction and its reverse share a box, with hollow arrows to the reactants of the first. One whose probability is
    below 95% is grey, and shows it. A dashed line comes from a species or an input that changes a rate but is not
    used up: green with an arrow if it raises the rate, and orange with a bar if it lowers it. An input that changes
    every rate, as a temperature does, is left out.
    """
    check_subject(model, Model)
    boxes = _paired(reactions := model.reactions)
    felt = {name: sum(each.rate.has(sympy.Symbol(name)) for each in reactions) for name in model.controls}
    names = [*model.states, *(name for name, count in felt.items() if 0 < count < max(len(reactions), 2))]
    links = [
        link
        for place, box in enumerate(boxes, len(names))
        for link in _links([reactions[index] for index in box], place, names, model)
    ]
    chances = [[reactions[index].probability for index in box] for box in boxes]
    captions = [", ".join(map(_caption, *each)) for each in zip(boxes, chances, strict=True)]
    widths = LETTER * max(map(len, names)), 0.6 * LETTER * max(map(len, captions), default=0)
    places = _layout(len(names) + len(boxes), links) * [LINK + 0.7 * sum(widths), LINK + 0.1]
    margin = np.array([widths[0] / 2 + 0.35, 0.35])
    low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
    figure, panel = subplots(tuple(high - low + 0.1), ax=ax)
    nodes = [_species(panel, at, name, name in model.states) for name, at in zip(names, places, strict=False)]
    nodes += [_box(panel, *each) for each in zip(places[len(names) :], captions, chances, strict=True)]
    for link in links:
        twice = sum(other[:2] == link[:2] for other in links) > 1
        _draw(panel, link, nodes, sure=max(chances[link.reaction - len(names)]) >= SURE, bent=twice)
    panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    panel.set_axis_off()
    return figure


def _paired(reactions: Sequence[Reaction]) -> list[list[int]]:
    """The places of the reactions, each with that of its reverse. An inflow and a decay stay apart."""
    boxes: list[list[int]] = []
    for index, each in enumerate(reactions):
        partners = (box for box in boxes if len(box) == 1 and reactions[box[0]].step.key == each.step.reverse.key)
        if all(each.step) and (box := next(partners, None)):
            box.append(index)
        else:
            boxes.append([index])
    return boxes


def _links(box: Sequence[Reaction], place: int, names: Sequence[str], model: Model) -> Iterator[_Link]:
    (used, made), change = map(dict, box[0].step), box[0].change
    taken = "regained" if len(box) > 1 else "used" if max(change.values()) > 0 else "lost"
    typical = {sympy.Symbol(name): sympy.Float(np.mean(model.tested.get(name, 1.0)) or 1.0) for name in names}
    for index, (name, symbol) in enumerate(zip(names, typical, strict=True)):
        sides = ((taken, used), ("made", made)) if name in change else ()
        yield from (_Link(index, place, role, side[name]) for role, side in sides if name in side)
        rate = next((each.rate for each in box if each.rate.has(symbol)), None)
        if rate is not None and not (name in change and (name in used or len(box) > 1)):
            rise = rate.xreplace({**typical, symbol: 1.5 * typical[symbol]}) - rate.xreplace(typical)
            yield _Link(index, place, "lowers" if rise.is_negative else "raises")


def _layout(count: int, links: Sequence[_Link]) -> Floats:
    """Places (count, 2) whose distances are nearly those along the links, as in Kamada and Kawai's method."""
    pairs, lengths = np.reshape([link[:2] for link in links], (-1, 2)).astype(int), np.zeros((count, count))
    lengths[*pairs.T] = [1.4 if link.role in _MODIFIERS else 1.0 for link in links]
    wanted = shortest_path(lengths, directed=False)
    joined = np.isfinite(wanted)
    wanted = np.where(joined, wanted, max(wanted[joined].max() / 2, 1.5)) + np.eye(count)
    weights = np.where(joined, 1.0, 0.1) * (1 - np.eye(count)) / wanted**2

    def stress(flat: Floats) -> tuple[float, Floats]:
        gaps = flat.reshape(-1, 1, 2) - flat.reshape(1, -1, 2)
        distances = np.linalg.norm(gaps, axis=2) + np.eye(count)
        misses, crowding = distances - wanted, np.maximum(1 - distances, 0)
        forces = 4 * (weights * misses - 3 * crowding) / distances
        return np.sum(weights * misses**2 + 3 * crowding**2), np.einsum("ij,ijk->ik", forces, gaps).ravel()

    starts = np.random.default_rng(0).normal(size=(LAYOUTS, 2 * count))
    tries = [minimize(stress, start, jac=True, method="L-BFGS-B") for start in starts]
    places = min(tries, key=lambda each: each.fun + _clashes(each.x.reshape(-1, 2), pairs)).x.reshape(-1, 2)
    places = places - places.mean(axis=0)
    places = places @ np.linalg.svd(places, full_matrices=True)[2].T  # The long way is across, and begins at the left.
    return np.asarray(places * np.where(places[0] * [1, -1] > 0, -1, 1))


def _clashes(places: Floats, pairs: Ints) -> float:
    """How many of the links (n_links, 2) cross, and how many pass close by another node."""
    points = places @ [1, 1j]
    begin, end = points[pairs.T]
    seen = (points - begin[:, None]) / (end - begin)[:, None]  # Each link runs from 0 to 1.
    parted = seen.imag[:, pairs].prod(axis=2) < -1e-9
    grazed = (np.abs(seen.real - 0.5) < 0.45) & (np.abs(seen.imag * np.abs(end - begin)[:, None]) < 0.3)
    return float(np.sum(parted & parted.T) / 2 + 2 * grazed.sum())


def _species(panel: Axes, at: Floats, name: str, is_state: bool) -> Text:
    box = {"boxstyle": "round,pad=0.35,rounding_size=0.5", "facecolor": "#DCEBF5" if is_state else "white"}
    box |= {"edgecolor": COLOURS[0] if is_state else "0.5"}
    return panel.text(at[0], at[1], labels.variable(name), ha="center", va="center", fontsize=12, bbox=box)


def _caption(index: int, chance: float) -> str:
    return f"{index + 1}" + ("" if chance >= SURE else f" ({chance:.0%})")


def _box(panel: Axes, at: Floats, caption: str, chances: Sequence[float]) -> Text:
    box = {"boxstyle": "square,pad=0.25", "facecolor": "0.15" if max(chances) >= SURE else "0.55", "linewidth": 0}
    return panel.text(at[0], at[1], caption, ha="center", va="center", fontsize=8, color="white", bbox=box)


def _draw(panel: Axes, link: _Link, nodes: Sequence[Text], *, sure: bool, bent: bool) -> None:
    """A line between the outlines of two nodes, with any count on it. Two between the same nodes are `bent` apart."""
    ends = [nodes[link.species], nodes[link.reaction]][:: -1 if link.role == "made" else 1]
    (begin, end), bend = (np.array(node.get_position()) for node in ends), 0.3 * bent
    outlines = {"patchA": ends[0].get_bbox_patch(), "patchB": ends[1].get_bbox_patch(), "shrinkA": 1, "shrinkB": 2}
    style = {**_STYLES[link.role], **outlines, "alpha": 1.0 if sure else 0.45, "connectionstyle": f"arc3,rad={bend}"}
    panel.add_patch(FancyArrowPatch(tuple(begin), tuple(end), mutation_scale=14, zorder=4, **style))
    if link.molecules != 1:
        middle = (
            begin + (0.4 if link.role == "made" else 0.6) * (end - begin) + bend / 2 * (end - begin)[::-1] * [1, -1]
        )
        plate = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "linewidth": 0}
        panel.text(
            middle[0], middle[1], f"{link.molecules:g}", ha="center", va="center", fontsize=9, bbox=plate, zorder=5
        )
