import itertools

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import interop

PAIRS = pa.list_(pa.int8(), 2)


def tensor_column(storage, shape, **options):
    kind = pa.fixed_shape_tensor(storage.type.value_type, shape, **options)
    return pa.ExtensionArray.from_storage(kind, storage)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1.5, 2.5]),
        pa.array([None, 2, 3])[1:],
        pa.chunked_array([[], [4, 5]], pa.int16()),
        pa.chunked_array([], pa.int16()),
        pa.array([[1, None], [3, 4], [5, 6]], PAIRS)[1:],
        pa.array([[[1, 2]], [[3, 4]]], pa.list_(PAIRS, 1)),
        pa.array([], PAIRS),
    ],
    ids=lambda column: f"{type(column).__name__} of {len(column)}",
)
def test_columns_are_shared_and_stay_immutable(column):
    expected = column.to_pylist()
    result = interop.to(column, "numpy", copy=False)
    assert result.tolist() == expected
    assert not (result.size and result.flags.writeable)
    interop.to(column, "torch").zero_()
    assert column.to_pylist() == expected


@pytest.mark.parametrize("permutation", list(itertools.permutations(range(3))), ids=str)
def test_a_permutation_is_read_as_the_format_defines_it(permutation):
    """Logical axis i is physical axis permutation[i]."""
    physical = np.arange(72).reshape(3, 2, 3, 4)
    storage = pa.FixedSizeListArray.from_arrays(pa.array(physical.ravel()), 24)
    column = tensor_column(storage, [2, 3, 4], permutation=permutation)
    expected = np.stack([tensor.transpose(permutation) for tensor in physical])
    result = interop.to(column[1:], "numpy")
    assert_array_equal(result, expected[1:])
    assert np.shares_memory(result, physical)
    assert_array_equal(interop.to(column[2], "numpy"), expected[2])


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (pa.array([1, None]), "nulls.*fill_null"),
        (pa.array([[1, None]], PAIRS), "nulls.*fill_null"),
        (tensor_column(pa.array([[1, None]], PAIRS), [2]), "nulls.*fill_null"),
        (tensor_column(pa.array([None], PAIRS), [2])[0], "null.*fill_null"),
        (pa.array([True]), "bool.*to_numpy"),
        (pa.array([7, 7]).dictionary_encode(), "dictionary.*cast"),
        (pa.array([[1], [2, 3]]), "list.*cast"),
        (pa.chunked_array([[1], [2]]), "2 pieces.*combine_chunks"),
        (pa.table({"a": [1]}), "not one tensor.*column_names"),
        (pa.SparseCOOTensor.from_dense_numpy(np.eye(2)), "sparse.*to_tensor"),
    ],
    ids=lambda part: part if isinstance(part, str) else type(part).__name__,
)
def test_refusals(x, words):
    with pytest.raises(interop.UnsupportedError, match=words):
        interop.to({"x": x}, "numpy")


def test_read_only_memory_makes_an_immutable_tensor():
    assert not interop.to(b"bytes", pa).is_mutable
    assert interop.to(bytearray(5), pa).is_mutable
