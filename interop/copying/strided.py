"""A strided copy as a Python value."""

from typing import NamedTuple

from interop.copying._axes import simplify

Axis = tuple[int, int, int]  # size, then the destination's and the source's stride in bytes


class StridedCopy(NamedTuple):
    """Moves `run` contiguous bytes from `src` to `dst`, at every index of `axes`."""

    dst: int
    src: int
    run: int
    axes: tuple[Axis, ...] = ()

    @property
    def nbytes(self) -> int:
        nbytes = self.run
        for size, _, _ in self.axes:
            nbytes *= size
        return nbytes

    def into(self, dst: int) -> "StridedCopy":
        return StridedCopy(dst, self.src, self.run, self.axes)

    def out_of(self, src: int) -> "StridedCopy":
        return StridedCopy(self.dst, src, self.run, self.axes)

    def reversed(self) -> "StridedCopy":
        """The copy that goes the other way."""
        axes = tuple([(size, src, dst) for size, dst, src in self.axes])
        return StridedCopy(self.src, self.dst, self.run, axes)

    def simplified(self) -> "StridedCopy":
        """The same copy in normal form: merged axes, by rising and positive destination stride."""
        if not self.axes:
            return self
        shape, dst, src = zip(*self.axes, strict=True)
        run, axes, dst_offset, src_offset = simplify(shape, dst, src, self.run)
        return StridedCopy(self.dst + dst_offset, self.src + src_offset, run, axes)
