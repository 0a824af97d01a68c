"""A DLPack conformance suite for any library: ``run("torch").assert_no_faults()``."""

from interop.check import exporting, importing
from interop.check.cases import Case
from interop.check.consumer import Imported
from interop.check.producer import Export, Producer
from interop.check.report import Finding, Report
from interop.check.runner import run
from interop.check.verdicts import Outcome

__all__ = [
    "Case",
    "Export",
    "Finding",
    "Imported",
    "Outcome",
    "Producer",
    "Report",
    "exporting",
    "importing",
    "run",
]
