"""Partial differential equations from snapshots of fields, in weak form."""

from activesindy.inference.fields.fitting import fit_field
from activesindy.inference.fields.inference import infer
from activesindy.inference.fields.rows import Rows
from activesindy.inference.fields.space import FieldSpace
from activesindy.inference.fields.weak import WeakForm

__all__ = ["FieldSpace", "Rows", "WeakForm", "fit_field", "infer"]
