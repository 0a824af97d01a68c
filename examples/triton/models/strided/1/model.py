"""A Python-backend model that answers with a strided view of its input.

The request's `view` parameter is JSON: `shape`, `strides` and `offset` in elements, and the
`framework` that makes the view. With `"native": true` the view goes to Triton without interop.
"""

import json
import os
import site

# The backend's interpreter is isolated, so serve.py's packages are not on its path.
for directory in os.environ["PYTHONPATH"].split(os.pathsep):
    site.addsitedir(directory)

import numpy as np  # noqa: E402
import triton_python_backend_utils as pb_utils  # noqa: E402

import interop  # noqa: E402


def strided(data, shape, strides, offset):
    if isinstance(data, np.ndarray):
        steps = [stride * data.itemsize for stride in strides]
        return np.lib.stride_tricks.as_strided(data[offset:], shape, steps)
    return data.as_strided(shape, strides, offset)


def respond(request):
    asked = json.loads(json.loads(request.parameters())["view"])
    data = interop.to(pb_utils.get_input_tensor_by_name(request, "DATA"), asked["framework"])
    view = strided(data, asked["shape"], asked["strides"], asked["offset"])
    if not asked.get("native"):
        # Triton refuses some empty tensors and misreads some slices. It reads this one right.
        view = interop.to(view, "dlpack")
    return pb_utils.InferenceResponse([pb_utils.Tensor.from_dlpack("VIEW", view)])


class TritonPythonModel:
    def execute(self, requests):
        return [respond(request) for request in requests]
