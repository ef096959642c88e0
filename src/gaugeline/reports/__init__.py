"""Reports as files, and the templates, styles and translations that pages are made of."""

from gaugeline.reports.files import check_report_path, write_report
from gaugeline.reports.subject import Subject

__all__ = ["Subject", "check_report_path", "write_report"]
