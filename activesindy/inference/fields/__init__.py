"""Partial differential equations from snapshots of fields."""

from activesindy.inference.fields.fitting import fit_field
from activesindy.inference.fields.inference import infer

__all__ = ["fit_field", "infer"]
