"""What a View gives out, read by consumers that share no code with it."""

import ctypes
import hashlib
import io
import weakref

import numpy as np
import pytest
import torch

import interop
from interop import ArgumentError, CopyRequiredError, UnsupportedError
from interop.check import Export, Imported, cases, structs
from tests.support.dlpack import SetError, offering, table_of

NEW = {"max_version": (1, 0)}
TABLE = table_of(interop.View)
every_case = pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.name)


def sample(name):
    array, expected = cases.BY_NAME[name].build()
    return interop.view(array), expected


def from_table(address):
    return Imported(structs.new_capsule(address, structs.VERSIONED, None))


@every_case
@pytest.mark.parametrize("copy", [None, True, False])
def test_dlpack_copies_only_what_would_crash_a_consumer(case, copy):
    view, expected = sample(case.name)
    unsafe = case.readonly or "reversed" in case.name
    copies = copy or (copy is None and unsafe)
    with Imported(view.__dlpack__(copy=copy, **NEW)) as got:
        assert got.values().tobytes() == expected.tobytes()
        assert (got.version, got.device, got.tensor.byte_offset) == ((1, 3), (1, 0), 0)
        assert got.flags == (structs.COPIED if copies else structs.READ_ONLY * case.readonly)
        assert got.tensor.strides
        assert got.managed.context
        assert got.first == 0 if not expected.size else (got.first != view.ptr) == copies
        if copy is None:
            assert min(got.tensor.strides[: got.tensor.ndim], default=0) >= 0


@every_case
def test_real_consumers_read_every_export(case):
    view, expected = sample(case.name)
    by_interface = offering(__array_interface__=view.__array_interface__)
    for got in (np.from_dlpack(view), torch.from_dlpack(view), memoryview(view), by_interface):
        array = np.asarray(got)
        assert (array.shape, array.tobytes()) == (expected.shape, expected.tobytes())
    assert memoryview(view).tobytes() == expected.tobytes()
    assert memoryview(view).readonly == view.__array_interface__["data"][1] == case.readonly


@pytest.mark.parametrize(
    ("max_version", "version"), [(None, None), ((0, 8), None), ((1, 0), (1, 3)), ((2, 0), (1, 3))]
)
def test_max_version_chooses_the_capsule(max_version, version):
    view, expected = sample("column-major")
    with Imported(view.__dlpack__(max_version=max_version)) as got:
        assert (got.version, got.values().tolist()) == (version, expected.tolist())


def test_the_stride_of_a_unit_axis_is_kept_and_those_of_an_empty_tensor_are_not():
    for name, strides in (("unit axis, stride 1", [3, 1, 1]), ("empty inner axis", [0, 2, 1])):
        with Imported(sample(name)[0].__dlpack__()) as got:
            assert got.tensor.strides[:3] == strides


def test_read_only_memory_leaves_in_a_legacy_capsule_only_by_a_copy_or_a_promise():
    view, _ = sample("read-only")
    with pytest.raises(CopyRequiredError, match="read-only"):
        view.__dlpack__(copy=False)
    with Imported(view.__dlpack__()) as got:
        assert got.first != view.ptr
    promised = interop.to(view, "dlpack", readonly=True)
    with Imported(promised.__dlpack__()) as old, Imported(promised.__dlpack__(**NEW)) as new:
        assert (old.first, new.first, new.flags) == (view.ptr, view.ptr, structs.READ_ONLY)


def test_a_padded_type_needs_its_flag():
    view = interop.view(np.zeros(4, cases.numpy_dtype("int4")))
    with Imported(view.__dlpack__(**NEW)) as got:
        assert (got.tensor.bits, got.flags) == (4, structs.PADDED)
    with pytest.raises(CopyRequiredError, match="padded"):
        view.__dlpack__()


def test_stream_and_device_keywords_on_the_host(no_driver):
    view, _ = sample("row-major")
    with Imported(view.__dlpack__(stream=-1, dl_device=(1, 0))) as got:
        assert got.first == view.ptr
    with pytest.raises(ArgumentError, match="stream"):
        view.__dlpack__(stream=1)
    with pytest.raises(UnsupportedError, match="device type 10"):
        view.__dlpack__(dl_device=(10, 0))
    with pytest.raises(CopyRequiredError):
        view.__dlpack__(dl_device=(2, 0), copy=False)
    with pytest.raises(UnsupportedError, match="driver"):
        view.__dlpack__(dl_device=(2, 0))


def test_pinned_memory_can_leave_as_the_cpus():
    view = interop.view(Export.of(np.ones(3, np.float32), device=(3, 0)).capsule())
    assert view.__dlpack_device__() == (3, 0)
    with Imported(view.__dlpack__(dl_device=(1, 0), copy=False)) as got:
        assert (got.device, got.first) == ((1, 0), view.ptr)


def test_a_gpu_view_has_only_the_gpu_exports(no_driver):
    view = interop.view(Export(4096, (2, 3), (1, 2), device=(2, 1)).capsule())
    assert not hasattr(view, "__array_interface__")
    assert not hasattr(sample("vector")[0], "__cuda_array_interface__")
    assert view.__cuda_array_interface__ == {
        "version": 3,
        "shape": (2, 3),
        "typestr": "<f4",
        "strides": (4, 8),
        "data": (4096, False),
        "stream": 1,
    }
    with Imported(view.__dlpack__(stream=1)) as got:
        assert (got.device, got.first) == ((2, 1), 4096)


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize("options", [{}, NEW])
def test_a_capsule_holds_the_source_until_it_is_deleted(options, taken):
    array = np.arange(3.0)
    source, capsule = weakref.ref(array), interop.view(array).__dlpack__(**options)
    del array
    if taken:
        with Imported(capsule):
            del capsule
            assert source() is not None
    else:
        assert source() is not None
        del capsule
    assert source() is None


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_every_dtype_leaves(dtype):
    array, expected = cases.BY_NAME["cropped"].build(dtype)
    view = interop.view(array)
    with Imported(view.__dlpack__()) as got:
        for values in (got.values(), np.asarray(view)):
            assert (values.dtype, values.tobytes()) == (expected.dtype, expected.tobytes())
    if dtype in cases.NUMPY_DTYPES:
        assert memoryview(view).format == memoryview(expected).format
    else:
        with pytest.raises(UnsupportedError):
            memoryview(view)


def test_buffer_requests_are_honoured_or_refused():
    rows, expected = sample("row-major")
    assert hashlib.sha1(rows).digest() == hashlib.sha1(expected).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha1(sample("column-major")[0])
    io.BytesIO(bytes(48)).readinto(rows)
    assert not np.asarray(rows).any()
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(bytes(48)).readinto(sample("read-only")[0])


def test_table_exports():
    view, expected = sample("permuted")
    address, borrowed = ctypes.c_void_p(), structs.Tensor()
    assert (TABLE.major, TABLE.export_owned(view, ctypes.byref(address))) == (1, 0)
    assert TABLE.export_borrowed(view, ctypes.byref(borrowed)) == 0
    assert (borrowed.data, borrowed.strides[:3]) == (view.ptr, [4, 8, 1])
    del view
    with from_table(address) as got:
        assert got.values().tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["reversed", "read-only"])
def test_the_table_raises_where_dlpack_would_copy(name):
    view, _ = sample(name)
    with pytest.raises(CopyRequiredError, match="never copies"):
        TABLE.export_owned(view, ctypes.byref(ctypes.c_void_p()))
    with pytest.raises(CopyRequiredError, match="never copies"):
        TABLE.export_borrowed(view, ctypes.byref(structs.Tensor()))


def test_table_allocates_or_reports_why_not():
    errors, address = [], ctypes.c_void_p()
    report = SetError(lambda context, kind, message: errors.append(kind))

    def allocate(*shape):
        prototype = Export(0, shape).managed.tensor
        return TABLE.allocate(ctypes.byref(prototype), ctypes.byref(address), None, report)

    assert allocate(3, 5) == 0
    with from_table(address) as got:
        assert (got.values().shape, got.tensor.strides[:2], got.first % 64) == ((3, 5), [5, 1], 0)
    assert (allocate(-1), allocate(2**53)) == (-1, -1)
    assert errors == [b"BufferError", b"MemoryError"]


def test_table_has_no_stream_on_the_host():
    stream = ctypes.c_void_p(5)
    assert (TABLE.work_stream(1, 0, ctypes.byref(stream)), stream.value) == (0, None)


def test_tvm_ffi_imports_through_the_table():
    tvm_ffi = pytest.importorskip("tvm_ffi")
    view, expected = sample("cropped")
    echoed = tvm_ffi.get_global_func("testing.echo")(view)
    assert np.from_dlpack(echoed).tolist() == expected.tolist()
