"""Array-interface dictionaries and buffers, sound and broken."""

import array as arrays
import ctypes
import gc
import mmap
import weakref

import numpy as np
import pytest

import interop
from interop import CopyRequiredError, InvalidTensorError, UnsupportedError
from tests.support.dlpack import offering

DATA = np.arange(6, dtype="<f4")
MISSING = object()


def interface(**changes):
    sound = {"version": 3, "shape": (2, 3), "typestr": "<f4", "data": (DATA.ctypes.data, False)}
    return {key: value for key, value in (sound | changes).items() if value is not MISSING}


BROKEN = [
    *({"shape": shape} for shape in (MISSING, None, 6, (2.0, 3), (-2, 3), (2**64,), (1,) * 65)),
    {"shape": (2**40, 2**40)},
    *({"typestr": typestr} for typestr in (MISSING, None, 4, "nonsense", "<f3", "(,")),
    *({"strides": strides} for strides in ((4,), 4, (12.0, 4), (2**63, 4), (2**60, 4))),
    *({"data": data} for data in (MISSING, None, 64, (), (64,), (0, False), (-64, False))),
    *({"data": (pointer, False)} for pointer in (None, "64", 64.0, 2**64, 2**64 - 4)),
]


@pytest.mark.parametrize("name", ["__array_interface__", "__cuda_array_interface__"])
@pytest.mark.parametrize("changes", BROKEN, ids=lambda changes: next(iter(changes)))
def test_broken_dictionary(no_driver, name, changes):
    with pytest.raises(InvalidTensorError):
        interop.view(offering(**{name: interface(**changes)}))


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": (7,)},
        {"offset": 4},
        {"offset": -4},
        {"offset": 0.5},
        {"strides": (-12, 4)},
        {"strides": (13, 4)},
        {"strides": np.array([16, 4])},
        {"strides": iter([16, 4])},
        {"shape": iter([7])},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_layout_must_stay_inside_its_buffer(changes):
    with pytest.raises(InvalidTensorError):
        interop.view(offering(__array_interface__=interface(data=DATA.tobytes(), **changes)))


@pytest.mark.parametrize("value", [[], "text", 3])
def test_an_interface_that_is_no_dictionary(value):
    with pytest.raises(InvalidTensorError, match="not a dictionary"):
        interop.view(offering(__array_interface__=value))


@pytest.mark.parametrize(
    "changes", [{"typestr": "|O"}, {"typestr": "<M8[s]"}, {"typestr": "|V4"}, {"mask": DATA}]
)
def test_sound_but_not_a_tensor_of_numbers(changes):
    with pytest.raises(UnsupportedError):
        interop.view(offering(__array_interface__=interface(**changes)))


def test_strides_count_bytes_from_an_offset_into_a_buffer():
    fields = interface(data=DATA.tobytes(), offset=12, strides=(-12, 4))
    view = interop.view(offering(__array_interface__=fields))
    assert (view.strides, view.readonly) == ((-3, 1), True)
    assert np.asarray(view).tolist() == [[3, 4, 5], [0, 1, 2]]


@pytest.mark.parametrize(
    "source",
    [np.arange(4, dtype=">i4"), np.array([(9, n) for n in range(4)], "u1,<i4")["f1"]],
    ids=["foreign order", "packed field"],
)
def test_memory_that_holds_no_plain_elements_is_copied(source):
    x = offering(__array_interface__=source.__array_interface__)
    with pytest.raises(CopyRequiredError):
        interop.view(x)
    result = interop.to(x, "numpy")
    assert (result.tolist(), result.dtype) == ([0, 1, 2, 3], np.int32)


def test_the_object_and_its_dictionary_are_kept_alive():
    made = []

    def fresh(self):
        data = np.arange(6, dtype="<f4")
        made.append(weakref.ref(data))
        return interface(data=data)

    x = offering(__array_interface__=property(fresh))
    view, source = interop.view(x), weakref.ref(x)
    del x
    gc.collect()
    assert source() is not None
    assert made[-1]().ctypes.data == view.ptr
    del view
    assert (source(), made[-1]()) == (None, None)


def test_cuda_interface_with_no_driver(no_driver):
    fields = interface(data=(4096, True), strides=(4, 8), stream=77)
    view = interop.view(offering(__cuda_array_interface__=fields))
    assert (view.ptr, view.strides, view.readonly) == (4096, (1, 2), True)
    assert (str(view.device), view.stream) == ("cuda:0", 77)


@pytest.mark.parametrize("stream", [0, -1, "1", 1.0, True, 2**64])
def test_cuda_interface_with_a_broken_stream(no_driver, stream):
    with pytest.raises(InvalidTensorError, match="stream"):
        interop.view(offering(__cuda_array_interface__=interface(stream=stream)))


@pytest.mark.parametrize(
    ("source", "dtype", "values", "readonly"),
    [
        (b"\1\2", "uint8", [1, 2], True),
        (b"", "uint8", [], True),
        (bytearray(b"\1\2"), "uint8", [1, 2], False),
        (arrays.array("h", [-1, 2]), "int16", [-1, 2], False),
        (memoryview(bytes(range(6)))[::-2], "uint8", [5, 3, 1], True),
        (memoryview(bytes(range(4))).cast("b", (2, 2)), "int8", [[0, 1], [2, 3]], True),
        ((ctypes.c_double * 2 * 1)((1.5, 2.5)), "float64", [[1.5, 2.5]], False),
        (ctypes.c_int32(7), "int32", 7, False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_buffers(source, dtype, values, readonly):
    view = interop.view(source)
    assert (str(view.dtype), np.asarray(view).tolist(), view.readonly) == (dtype, values, readonly)


def test_a_buffer_cannot_move_or_close_under_a_view():
    data, mapping = bytearray(8), mmap.mmap(-1, 4096)
    views = interop.view(data), interop.view(mapping)
    for change in (data.clear, mapping.close):
        with pytest.raises(BufferError):
            change()
    del views
    data.clear()
    mapping.close()


def test_a_closed_buffer_is_named():
    mapping = mmap.mmap(-1, 4096)
    mapping.close()
    with pytest.raises(UnsupportedError, match="mmap refused"):
        interop.view(mapping)


@pytest.mark.parametrize("x", ["text", 3.5, None, object(), (ctypes.c_void_p * 2)()], ids=type)
def test_what_is_no_tensor(x):
    with pytest.raises(UnsupportedError):
        interop.view(x)
