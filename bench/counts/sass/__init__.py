"""Compiles a variant for sm_90 and interprets its machine code. Neither needs a driver."""

from .block import run_block
from .listing import compiled, disassembled, has_tools

__all__ = ["compiled", "disassembled", "has_tools", "run_block"]
