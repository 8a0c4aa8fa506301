"""Writing an experiment into an SBML model, so that initial assignments, rules and events all see it."""

from collections.abc import Mapping
from itertools import count
from xml.dom.minidom import Element, parseString

from activesindy.data.arrays import Floats

_TIME = '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">time</csymbol>'


class Document:
    """A model of SBML level 2 version 2 or later, open for editing. Species are given as concentrations."""

    def __init__(self, text: str) -> None:
        self._tree = parseString(text)
        self._model = self._tree.getElementsByTagName("model")[0]
        self._new_ids = (id for number in count() if (id := f"held_{number}") not in text)

    def start(self, id: str, value: float) -> None:
        """Give a quantity its initial value, in place of the model's own."""
        self._remove("initialAssignment", "symbol", id)
        formula = self._formula(id, _number(value))
        self._add("listOfInitialAssignments", f'<initialAssignment symbol="{id}">{formula}</initialAssignment>')

    def hold(self, levels: Mapping[str, Floats], switches: Floats) -> None:
        """Hold quantities at their levels (n_switches,) from each switch on, whatever the model would do to them."""
        settings = {}
        for id, values in levels.items():
            self._remove("initialAssignment", "symbol", id)
            self._remove("eventAssignment", "variable", id)
            self._declaration(id).setAttribute("constant", "false")
            settings[setting := next(self._new_ids)] = values
            self._add("listOfParameters", f'<parameter id="{setting}" value="{values[0]:.17g}" constant="false"/>')
            # A rule, unlike a value that is set once, keeps a concentration while its compartment grows.
            formula = self._formula(id, f"<ci>{setting}</ci>")
            self._add("listOfRules", f'<assignmentRule variable="{id}">{formula}</assignmentRule>')
        # One event switches all the inputs, so that no trigger sees a mixture of old and new levels.
        for row in range(1, len(switches) if settings else 0):
            trigger = _math(f"<apply><geq/>{_TIME}{_number(switches[row])}</apply>")
            assignments = "".join(
                f'<eventAssignment variable="{setting}">{_math(_number(values[row]))}</eventAssignment>'
                for setting, values in settings.items()
            )
            self._add(
                "listOfEvents",
                '<event useValuesFromTriggerTime="true">'
                f'<trigger initialValue="true" persistent="true">{trigger}</trigger>'
                f"<listOfEventAssignments>{assignments}</listOfEventAssignments></event>",
            )

    def __str__(self) -> str:
        return self._tree.toxml()

    def _formula(self, id: str, value: str) -> str:
        """What to assign to a quantity. In formulas, some species stand for their amounts."""
        declaration = self._declaration(id)
        if declaration.getAttribute("hasOnlySubstanceUnits") == "true":
            value = f"<apply><times/>{value}<ci>{declaration.getAttribute('compartment')}</ci></apply>"
        return _math(value)

    def _declaration(self, id: str) -> Element:
        kinds = ("species", "parameter", "compartment", "speciesReference")
        return next(element for kind in kinds for element in self._find(kind, "id", id))

    def _find(self, tag: str, attribute: str, value: str) -> list[Element]:
        elements = self._model.getElementsByTagNameNS(self._model.namespaceURI or "", tag)
        return [element for element in elements if element.getAttribute(attribute) == value]

    def _remove(self, tag: str, attribute: str, value: str) -> None:
        for element in self._find(tag, attribute, value):
            if isinstance(parent := element.parentNode, Element):
                parent.removeChild(element)

    def _add(self, list_tag: str, text: str) -> None:
        lists = [child for child in self._model.childNodes if isinstance(child, Element) and child.tagName == list_tag]
        parent = lists[0] if lists else self._model.appendChild(self._tree.createElement(list_tag))
        parent.appendChild(parseString(text).getElementsByTagName("*")[0])


def _math(content: str) -> str:
    return f'<math xmlns="http://www.w3.org/1998/Math/MathML">{content}</math>'


def _number(value: float) -> str:
    return f"<cn>{value:.17g}</cn>"
