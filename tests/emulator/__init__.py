"""Runs the CUDA kernels on host addresses, in this process."""

from interop.bench.counts.host_kernel import Build, host_kernel

PLAIN = Build(("-O1",))


def run(options, blocks, arguments):
    """Runs a whole grid. `arguments` holds the raw bytes of each kernel argument."""
    host_kernel(options, PLAIN).run(range(blocks), arguments)


def argument_sizes(options):
    return host_kernel(options, PLAIN).argument_sizes
