"""What a workload file imports."""

from .comparison import Bench, Contender, Result, Sample, Target, workload
from .data import Digest, incompressible_values, json_values
from .database import Database, Usage

__all__ = [
    "Bench",
    "Contender",
    "Database",
    "Digest",
    "Result",
    "Sample",
    "Target",
    "Usage",
    "incompressible_values",
    "json_values",
    "workload",
]
