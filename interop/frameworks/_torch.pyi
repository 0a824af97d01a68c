import torch

from interop._view import View
from interop.protocols import WorkStream

def read(x: torch.Tensor, work_stream: WorkStream) -> View: ...
def wrap(view: View) -> torch.Tensor: ...
