"""NumPy, with ml_dtypes for the types that it lacks."""

import numpy as np

from interop import dtypes
from interop.frameworks import _numpy
from interop.frameworks.record import Framework, Needs

FRAMEWORK = Framework(
    name="numpy",
    tensor_types=(np.ndarray,),
    read=_numpy.read,
    wrap=_numpy.wrap,
    needs=Needs(
        dtypes=frozenset(dtypes.BY_NAME) - {"float4_e2m1fn_x2"},
        layouts="any",
        canonical=False,
        host_align=1,
        memory="honours-readonly",
        ranks=range(33 if np.__version__.startswith("1.") else 65),
        sub_byte="padded",
    ),
)
