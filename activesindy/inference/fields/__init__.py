"""Partial differential equations from snapshots of fields."""

from activesindy.inference.fields.fitting import fit_field

__all__ = ["fit_field"]
