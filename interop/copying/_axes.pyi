from collections.abc import Sequence

def simplify(
    shape: Sequence[int], dst_strides: Sequence[int], src_strides: Sequence[int], itemsize: int
) -> tuple[int, tuple[tuple[int, int, int], ...], int, int]: ...
