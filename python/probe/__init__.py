"""Did this port of a numerical kernel change the answer by more than rounding can explain?

    baseline = probe.derive(kernel, inputs)    # runs kernel(**inputs) with noise in the last digits
    baseline.assert_within(port(**inputs))     # raises AssertionError, with a report

The work is done by the Rust library behind the `probe` command, so both use the same baselines.
"""

from ._baseline import Allowed, Baseline, Override, Settings, check, derive, load
from ._diff import Difference, assert_identical, diff
from ._native import VERSION as __version__
from ._native import Error
from ._savepoints import Savepoint, savepoints
from ._table import Reading, Table, stats
from ._verdict import Failure, Mismatch, Verdict

__all__ = [
    "Allowed",
    "Baseline",
    "Difference",
    "Error",
    "Failure",
    "Mismatch",
    "Override",
    "Reading",
    "Savepoint",
    "Settings",
    "Table",
    "Verdict",
    "__version__",
    "assert_identical",
    "check",
    "derive",
    "diff",
    "load",
    "savepoints",
    "stats",
]
