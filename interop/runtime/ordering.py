# cython: annotation_typing=False
"""Orders CUDA work across streams, at a hand-over and around a copy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from interop.errors import UnsupportedError
from interop.runtime import cuda
from interop.runtime.stream import Stream

if TYPE_CHECKING:
    from interop.runtime._storage import Storage


def before_use(stream: Stream, storage: "Storage", joined: list[Stream] | None) -> None:
    """`joined` has the streams that `stream` has just waited for, if there are more storages."""
    _join_once(stream, storage.ready, joined)
    if storage.home is not None and storage.home is not storage.ready and not storage.frozen:
        _join_once(stream, storage.home, joined)


def _join_once(stream: Stream, earlier: Stream, joined: list[Stream] | None) -> None:
    if earlier is not stream and (joined is None or earlier not in joined):
        if joined is not None:
            joined.append(earlier)
        cuda.join(stream, earlier)


def before_copy(stream: Stream, storages: Sequence["Storage"]) -> None:
    asked = [stream]
    for storage in storages:
        if storage.ready is stream or storage.ready in asked:
            continue
        asked.append(storage.ready)
        if cuda.is_capturing(storage.ready) and not cuda.is_capturing(stream):
            raise UnsupportedError(
                "this copy's tensors belong to a graph capture, and its stream does not, so the "
                "graph would lack it; leave stream= out, or pass the capturing stream"
            )
    joined: list[Stream] = []
    for storage in storages:
        before_use(stream, storage, joined)


def after_copy(stream: Stream, storages: Sequence["Storage"]) -> None:
    """Keep producers from overwriting, and pools from reusing, what a queued copy touches.

    Call it even if the copy has failed, since a part of it may be queued.
    """
    users: list[Stream | None] = [stream]
    for storage in storages:
        for user in (storage.ready, storage.home):
            if user is not stream and user not in users:
                users.append(user)
                if user is not None:
                    cuda.join(user, stream)
    # A producer whose stream we do not know cannot be made to wait, so the host does.
    if None in users and not cuda.is_capturing(stream):
        cuda.finish(stream)


def hand_over(storage: "Storage", stream: Stream | None) -> None:
    """Lend memory to a consumer's stream, or to a consumer that names none."""
    if stream is not None:
        before_use(stream, storage, None)
    storage.lend(stream)


def wait_on_host(storage: "Storage") -> None:
    before_use(storage.ready, storage, None)
    cuda.finish(storage.ready)
