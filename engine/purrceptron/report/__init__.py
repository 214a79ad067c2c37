"""One self-contained web page on what a model has learnt."""

from purrceptron.extras import needs_extra

with needs_extra("report"):
    from purrceptron.report.page import check_destination, write_report

__all__ = ["check_destination", "write_report"]
