"""Many threads at once, and forked children."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import interop
from interop.check import Export, cases

from .children import run_child

THREADS = 8


@pytest.fixture
def in_threads():
    start = threading.Barrier(THREADS)

    def run(work):
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda index: (start.wait(), work(index))[1], range(THREADS)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


def filled(x):
    result = interop.empty(x.shape, "float32")
    interop.copy_into(result, x)
    return result


CALLS = (
    lambda x: interop.to(x, "torch"),
    lambda x: interop.to(interop.to(x, "torch"), "numpy", copy=True),
    lambda x: interop.to(interop.to(x, "jax"), "torch"),
    lambda x: interop.to({"x": [x, x]}, "dlpack")["x"][1],
    lambda x: interop.compact(x, order="F"),
    lambda x: interop.explain(x, "jax") and x,
    lambda x: np.from_dlpack(interop.view(x)),
    lambda x: interop.view(interop.view(x).__dlpack__()),
    lambda x: pickle.loads(pickle.dumps(interop.view(x), 5)),
    filled,
)


def test_eight_threads_call_everything_on_the_same_tensors(in_threads):
    threaded_copy = cases.Case("large", (700, 600), (1, 700))
    samples = [case.build() for case in (*cases.CASES, threaded_copy)]
    shared = [(x, wanted) for array, wanted in samples for x in (array, interop.view(array))]
    work = [(call, *sample) for call in CALLS for sample in shared]

    def call_all(seed):
        wrong = 0
        for index in np.random.default_rng(seed).permutation(len(work)):
            call, x, expected = work[index]
            wrong += np.asarray(call(x)).tobytes() != expected.tobytes()
        return wrong

    jax.devices("cpu")
    assert in_threads(call_all) == [0] * THREADS


def test_one_of_eight_threads_gets_each_capsule(in_threads):
    exports = [Export.of(np.ones(3)) for _ in range(2000)]
    capsules = [export.capsule() for export in exports]

    def take_all(_):
        views = []
        for capsule in capsules:
            try:
                views.append(interop.view(capsule))
            except interop.InvalidTensorError:
                continue
        return views

    taken = in_threads(take_all)
    assert sum(map(len, taken)) == len(exports)
    assert {export.deletions for export in exports} == {0}
    del taken
    assert {export.deletions for export in exports} == {1}


def test_forked_dataloader_workers_after_the_parent_has_copied_on_threads():
    printed = run_child("""
        import torch

        images = np.random.default_rng(0).random((4, 700, 900), np.float32)
        held = interop.view(images)
        interop.compact(images[0].T)

        class Images(torch.utils.data.Dataset):
            def __len__(self):
                return len(images)

            def __getitem__(self, index):
                image = np.asarray(held)[index].T[::-1]
                return interop.to(image, "torch", order="C"), interop.view(image[:2])

        loader = torch.utils.data.DataLoader(
            Images(), None, num_workers=2, multiprocessing_context="fork", timeout=120,
            collate_fn=lambda item: item,
        )
        for image, (tensor, rows) in zip(images, loader, strict=True):
            wanted = image.T[::-1]
            print(np.array_equal(tensor.numpy(), wanted) and np.array_equal(rows, wanted[:2]))
    """)
    assert printed.split() == ["True"] * 4
