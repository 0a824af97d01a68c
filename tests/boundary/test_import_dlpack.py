"""Hand-built DLPack structs, sound and malformed, by every route into interop."""

import ctypes

import numpy as np
import pytest

import interop
from interop import InvalidTensorError, UnsupportedError
from interop.check import Export, cases, structs
from tests.support.dlpack import Offering, TableOffering, offering, table_of


def adopt(export):
    made = ctypes.c_void_p()
    table_of(interop.View).adopt(export.lend(), ctypes.byref(made))
    view = ctypes.cast(made, ctypes.py_object).value
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))(made)
    return view


ROUTES = {
    "versioned capsule": ({}, lambda export: interop.view(export.capsule())),
    "legacy capsule": ({"version": None}, lambda export: interop.view(export.capsule())),
    "object": ({}, lambda export: interop.view(Offering(export))),
    "producer's table": ({}, lambda export: interop.view(TableOffering(export))),
    "View's table": ({}, adopt),
}
every_route = pytest.mark.parametrize(("kind", "route"), ROUTES.values(), ids=ROUTES)

MALFORMED = {
    "null shape": ({"shape": None, "ndim": 2}, InvalidTensorError, "null shape"),
    "null data": ({"data": 0}, InvalidTensorError, "no memory"),
    "null data, offset": ({"data": 0, "byte_offset": 4096}, InvalidTensorError, "no memory"),
    "negative rank": ({"ndim": -1}, InvalidTensorError, "rank -1"),
    "rank 65": ({"shape": [1] * 65, "strides": None}, InvalidTensorError, "rank 65"),
    "huge rank": ({"ndim": 2**31 - 1}, InvalidTensorError, "rank 2147483647"),
    "negative size": ({"shape": (2, -3)}, InvalidTensorError, "negative size"),
    "negative size, empty": ({"shape": (0, -3)}, InvalidTensorError, "negative size"),
    "count wraps to 0": ({"shape": (2**32, 2**32), "strides": (0, 0)}, InvalidTensorError, "overf"),
    "count, null strides": ({"shape": (2**62, 4), "strides": None}, InvalidTensorError, "overf"),
    "bytes overflow": ({"shape": (2**31, 2**31), "strides": (0, 0)}, InvalidTensorError, "overf"),
    "extent past limit": ({"strides": (2**54, 1)}, InvalidTensorError, "overflows"),
    "extent wraps to 0": ({"shape": (5, 1), "strides": (2**62, 1)}, InvalidTensorError, "overf"),
    "least stride": ({"strides": (-(2**63), 1)}, InvalidTensorError, "overflows"),
    "below address 0": ({"data": 8, "strides": (-3, 1)}, InvalidTensorError, "address space"),
    "past the last address": ({"data": 2**64 - 8}, InvalidTensorError, "address space"),
    "offset wraps": ({"data": 4096, "byte_offset": 2**64 - 8}, InvalidTensorError, "byte offset"),
    "zero bits": ({"dtype": (2, 0, 1)}, InvalidTensorError, "0 bits"),
    "zero lanes": ({"dtype": (2, 32, 0)}, InvalidTensorError, "0 lanes"),
    "unknown code": ({"dtype": (200, 32, 1)}, UnsupportedError, "code 200"),
    "opaque handle": ({"dtype": (3, 64, 1)}, UnsupportedError, "code 3"),
    "unknown width": ({"dtype": (2, 24, 1)}, UnsupportedError, "24 bits"),
    "one-bit bool": ({"dtype": (6, 1, 1)}, UnsupportedError, "1 bits"),
    "unknown device": ({"device": (99, 0)}, UnsupportedError, "device type 99"),
    "device 0": ({"device": (0, 0)}, UnsupportedError, "device type 0"),
    "another platform": ({"device": (10, 0)}, UnsupportedError, "device type 10"),
    "negative GPU": ({"device": (2, -1)}, InvalidTensorError, "device -1"),
}


@pytest.fixture
def array():
    return np.arange(6, dtype=np.float32).reshape(2, 3)


@every_route
@pytest.mark.parametrize(("fields", "error", "words"), MALFORMED.values(), ids=MALFORMED)
def test_malformed_struct_raises_and_is_deleted_once(array, kind, route, fields, error, words):
    export = Export.of(array, **kind | fields)
    with pytest.raises(error, match=words):
        route(export)
    assert export.deletions == 1


@pytest.mark.parametrize("major", [0, 2, 2**32 - 1])
def test_under_another_major_version_only_the_deleter_is_touched(array, major):
    export = Export.of(array, version=(major, 0))
    export.managed.tensor.shape = ctypes.cast(8, ctypes.POINTER(ctypes.c_int64))
    with pytest.raises(UnsupportedError, match=f"DLPack {major}.0"):
        interop.view(export.capsule())
    assert export.deletions == 1


def test_padded_lanes_are_refused_since_no_library_has_them():
    # Such a type has the name of torch's pairs and twice their width.
    export = Export.of(np.zeros(8, np.uint16), dtype=(17, 4, 2), flags=structs.PADDED)
    with pytest.raises(UnsupportedError, match="2 lanes"):
        interop.view(export.capsule())


@pytest.mark.parametrize("name", [b"tensor", b"used_dltensor", b"used_dltensor_versioned"])
def test_a_capsule_that_is_not_ours_to_take_is_never_deleted(array, name):
    export = Export.of(array, name=name)
    with pytest.raises(InvalidTensorError, match="used already" if b"used" in name else "named"):
        interop.view(export.capsule())
    assert export.deletions == 0


@pytest.mark.parametrize("version", [None, (1, 0), (1, 99)])
def test_a_capsule_imports_once(array, version):
    export = Export.of(array, version=version)
    capsule = export.capsule()
    view = interop.view(capsule)
    assert structs.capsule_name(capsule).startswith(b"used_dltensor")
    with pytest.raises(InvalidTensorError, match="used already"):
        interop.view(capsule)
    del capsule
    assert export.deletions == 0
    del view
    assert export.deletions == 1


def test_a_capsule_stays_usable_after_explain_and_after_a_failure(array):
    export = Export.of(array.T)
    capsule = export.capsule()
    assert interop.explain(capsule, "dlpack").copies
    with pytest.raises(interop.CopyRequiredError):
        interop.to(capsule, "dlpack", copy=False)
    with pytest.raises(UnsupportedError):
        interop.to([capsule, np.array(["text"])], "dlpack")
    with pytest.raises(interop.ArgumentError):
        interop.copy_into(np.empty(5, np.float32), capsule)
    assert export.deletions == 0
    assert np.asarray(interop.to(capsule, "dlpack")).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert export.deletions == 1  # the copy does not keep its source


def test_one_capsule_twice_in_a_container_is_taken_once(array):
    export = Export.of(array)
    capsule = export.capsule()
    first, second = interop.to([capsule, capsule], "numpy")
    del capsule, first
    assert export.deletions == 0
    assert second.tolist() == array.tolist()
    del second
    assert export.deletions == 1


@every_route
def test_every_case_arrives_in_place(kind, route):
    for case in cases.CASES:
        array, expected = case.build()
        export = Export.of(array, **kind, byte_offset=40)
        view = route(export)
        assert (view.ptr, view.shape, view.strides) == (array.ctypes.data, case.shape, case.strides)
        assert (str(view.dtype), str(view.device), view.stream) == ("float32", "cpu", None)
        assert view.readonly == (case.readonly and not kind)
        assert np.asarray(view).tobytes() == expected.tobytes()
        assert export.deletions == 0
        del view
        assert export.deletions == 1


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_every_dtype_arrives(dtype):
    array, expected = cases.BY_NAME["stepped"].build(dtype)
    result = interop.to(Export.of(array).capsule(), "numpy")
    assert (result.dtype, result.tobytes()) == (expected.dtype, expected.tobytes())


@every_route
def test_null_fields_that_are_legal(array, kind, route):
    export = Export.of(array, **kind, strides=None, deleter=False, context=False, byte_offset=8)
    assert np.asarray(route(export)).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert np.asarray(route(Export.of(array[1], **kind, shape=None, strides=None))).tolist() == 3
    empty = route(Export(0, (0, 10), **kind))
    assert (np.asarray(empty).shape, empty.storage_nbytes) == ((0, 10), 0)


def test_the_limits_themselves_are_allowed():
    assert len(interop.view(Export(64, [1] * 64).capsule()).shape) == 64
    assert interop.view(Export(64, [2**54]).capsule()).storage_nbytes == 2**56


def test_shape_and_strides_are_copied(array):
    export = Export.of(array)
    view = interop.view(export.capsule())
    export.managed.tensor.shape[0] = export.managed.tensor.strides[0] = 99
    assert (view.shape, view.strides) == ((2, 3), (3, 1))


def test_views_of_a_view_keep_the_struct(array):
    export = Export.of(array)
    kept = memoryview(interop.view(interop.view(export.capsule()).reshape(6)))
    assert (export.deletions, kept.tolist()) == (0, [0, 1, 2, 3, 4, 5])
    del kept
    assert export.deletions == 1


def test_a_producer_from_before_versions_is_asked_again(array):
    old = offering(__dlpack__=lambda self, stream=None: Export.of(array, version=None).capsule())
    assert interop.view(old).ptr == array.ctypes.data


def test_a_host_producer_gets_a_version_and_no_stream(array):
    source = Offering(Export.of(array))
    interop.view(source)
    assert source.keywords == {"max_version": (1, 3)}


@pytest.mark.parametrize("device", [None, "cpu", (1,), ([], 0), (2, "0"), (2, 2**70)])
def test_a_broken_dlpack_device_is_named(array, device, no_driver):
    source = offering(
        __dlpack__=lambda self, **_: Export.of(array).capsule(), __dlpack_device__=lambda _: device
    )
    with pytest.raises(InvalidTensorError, match="__dlpack_device__"):
        interop.view(source)


def test_dlpack_that_returns_no_capsule():
    with pytest.raises(InvalidTensorError, match="not a DLPack capsule"):
        interop.view(offering(__dlpack__=lambda self, **_: None))


def test_pinned_memory_is_read_on_the_host(array):
    view = interop.view(Export.of(array, device=(3, 0)).capsule())
    assert str(view.device) == "cuda_host"
    assert np.shares_memory(interop.to(view, "numpy"), array)


@pytest.mark.parametrize(("device", "name"), [((2, 1), "cuda:1"), ((13, 0), "cuda_managed:0")])
def test_gpu_memory_describes_itself_with_no_driver_and_is_never_read(no_driver, device, name):
    export = Export(4096, (3, 3), (12, 2), device=device)  # reading address 4096 would crash
    view = interop.view(export.capsule())
    assert (view.ptr, str(view.device), view.stream, view.storage_nbytes) == (4096, name, 1, 116)
    assert name in repr(view)
    for read in (memoryview, np.asarray, interop.compact, lambda x: interop.to(x, "numpy")):
        with pytest.raises(UnsupportedError):
            read(view)
    del view
    assert export.deletions == 1


def test_a_negative_stride_that_cupy_divided_as_unsigned(no_driver):
    export = Export(4096, (4, 3), (2**62 - 1, 4), dtype=(1, 32, 1), device=(2, 0))
    assert interop.view(export.capsule()).strides == (-1, 4)


@pytest.mark.parametrize("target", ["numpy", "torch", "jax", "dlpack"])
def test_an_empty_tensor_whose_other_sizes_overflow_is_refused(target):
    export = Export(0, (0, 2**62), dtype=(2, 32, 1))
    with pytest.raises(InvalidTensorError, match="overflows"):
        interop.to(export.capsule(), target)
    assert export.deletions == 1
