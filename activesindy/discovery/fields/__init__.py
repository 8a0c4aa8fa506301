"""Partial differential equations from snapshots of fields, in weak form."""

from activesindy.discovery.fields.fitting import fit_field
from activesindy.discovery.fields.inference import infer
from activesindy.discovery.fields.rows import Rows
from activesindy.discovery.fields.space import FieldSpace
from activesindy.discovery.fields.weak import WeakForm

__all__ = ["FieldSpace", "Rows", "WeakForm", "fit_field", "infer"]
