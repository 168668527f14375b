"""Seeded synthetic machines, for the demo, the tests and the benchmarks."""

from asd.synthetic.dataset import Size, generate
from asd.synthetic.faults import FAULTS, STRENGTHS, Fault
from asd.synthetic.machines import MACHINES, Condition, Machine

__all__ = ["FAULTS", "MACHINES", "STRENGTHS", "Condition", "Fault", "Machine", "Size", "generate"]
