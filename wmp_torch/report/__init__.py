"""A result as one HTML file, with no script and nothing to fetch."""

from wmp_torch.report.page import render_report

__all__ = ["render_report"]
