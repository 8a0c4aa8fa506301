"""A campaign as one self-contained HTML page."""

from activesindy.report.page import write_report

__all__ = ["write_report"]
