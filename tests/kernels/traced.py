"""Runs whole copies under the tracer, which sees races and knows each extent to the byte."""

from interop.bench.counts.strided import addresses
from interop.bench.counts.tracing import Trace, trace


def trace_copy(copy, source=None):
    dst, src = copy.dst.reserve(), copy.src.reserve()
    traces = [
        trace(launch, range(launch.blocks), addresses(dst), addresses(src), source)
        for launch in copy.launches()
    ]
    return Trace(*map(sum, zip(*traces, strict=True)))
