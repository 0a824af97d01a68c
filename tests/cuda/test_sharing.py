"""`share` on a GPU, between real processes. On the simulator each process has its own streams."""

import gc
import os
import pickle
import re

import numpy as np
import pytest

import interop
from interop.runtime import gpus
from tests.cuda.simulated_rig import SimulatedRig
from tests.support.examples import run_example
from tests.support.processes import KEPT, Peer, descriptor_count, eventually, forget, keep

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
VALUES = np.arange(1, 1 + 40 * 56, dtype=np.float32).reshape(40, 56)
LIBRARIES = ["torch", "cupy", "jax"]
_own = {}  # a peer's rig


def equip(is_real):
    forget()
    if is_real:
        from tests.cuda.real_rig import RealRig

        _own["rig"] = RealRig()
    else:
        rig = _own["rig"] = SimulatedRig(seed=os.getpid())
        gpus.use(rig.gpu)


def new_peer(rig):
    is_real = not isinstance(rig, SimulatedRig)
    peer = Peer("spawn" if is_real else "fork")
    peer(equip, is_real)
    return peer


@pytest.fixture(scope="module")
def lasting():
    """A process takes seconds to start on a real GPU, so tests that spare it share one."""
    peers = []
    yield peers
    for peer in peers:
        peer.kill()


@pytest.fixture
def peer(rig, lasting):
    if isinstance(rig, SimulatedRig):
        yield (own := new_peer(rig))
        own.kill()
        return
    if not lasting:
        lasting.append(new_peer(rig))
    yield lasting[0]
    try:
        lasting[0](tidy)
    except Exception:  # a fault on the GPU would fail every later test
        lasting.pop().kill()
        raise


@pytest.fixture
def victim(rig):
    yield (own := new_peer(rig))
    own.kill()


def tidy():
    forget()
    gc.collect(1)
    _own["rig"].finish()
    interop.release_memory()


def read(rig, library, tensor):
    return getattr(rig, library).read_late(tensor)()


def opened(rig, library, handle):
    return interop.to(handle, getattr(rig, library).target, copy=False)


def read_there(library, handle):
    return read(_own["rig"], library, opened(_own["rig"], library, handle))


def open_there(library, handle):
    keep("tensor", opened(_own["rig"], library, handle))


def read_kept(library):
    return read(_own["rig"], library, KEPT["tensor"])


def share_there(values):
    return interop.share(_own["rig"].cupy.late(values))


def refill_there(handle, values):
    interop.copy_into(handle, _own["rig"].torch.late(values))


@pytest.mark.parametrize("target", LIBRARIES)
@pytest.mark.parametrize("source", LIBRARIES)
def test_late_data_reaches_every_library_of_another_process(rig, peer, source, target):
    library = getattr(rig, source)
    with library.on(rig.stream("non-blocking")):
        handle = interop.share(library.late(VALUES if source == "jax" else VALUES.T.copy().T))
    np.testing.assert_array_equal(peer(read_there, target, handle), VALUES)


@pytest.mark.parametrize("target", ["torch", "cupy"])
@pytest.mark.parametrize("kind", ["legacy", "non-blocking", "user"])
def test_every_refill_reaches_tensors_that_are_open_already(rig, peer, kind, target):
    handle = interop.share(VALUES, device="cuda")
    peer(open_there, target, handle)
    for step in range(2, 5):
        with rig.torch.on(rig.stream(kind)):
            interop.copy_into(handle, rig.torch.late(VALUES * step))
        np.testing.assert_array_equal(peer(read_kept, target), VALUES * step)


def test_a_refill_from_the_host_has_arrived_when_it_returns(rig, peer):
    handle = interop.share({"w": VALUES, "b": VALUES[0]}, device="cuda")
    peer(keep, "handle", handle)
    rig.keep_busy(rig.stream("legacy"))
    interop.copy_into(handle, {"w": -VALUES, "b": VALUES[1]})
    seen = peer(download_kept)
    np.testing.assert_array_equal(seen["w"], -VALUES)
    np.testing.assert_array_equal(seen["b"], VALUES[1])


def download_kept():
    return interop.to(KEPT["handle"], "numpy")


def test_the_receiver_may_refill(rig, peer):
    handle = interop.share(rig.cupy.late(VALUES))
    tensor = opened(rig, "cupy", handle)
    peer(refill_there, handle, VALUES * 3)
    np.testing.assert_array_equal(read(rig, "cupy", tensor), VALUES * 3)


def copy_out_there(handle, library):
    rig = _own["rig"]
    stream = rig.stream("non-blocking")
    with rig.torch.on(stream):
        if library == "jax":
            rig.keep_busy(rig.stream("legacy"))
            keep("tensor", interop.to(handle, rig.jax.target))
        else:
            keep("tensor", rig.torch.late(np.zeros_like(VALUES)))
            interop.copy_into(KEPT["tensor"], handle)
    keep("stream", stream)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_copy_out_is_over_before_the_next_refill(rig, peer, library):
    """That includes the copy that JAX gets by default."""
    handle = interop.share(rig.cupy.late(VALUES))
    peer(copy_out_there, handle, library)
    interop.copy_into(handle, -VALUES)
    np.testing.assert_array_equal(peer(read_kept, library), VALUES)


def test_a_container_keeps_each_tensor_on_its_device(rig, peer):
    weight = rig.torch.late(VALUES)
    state = {"w": weight, "tied": weight, "b": rig.cupy.late(VALUES[0, :5]), "step": np.arange(3)}
    handle = interop.share(state | {"none": rig.cupy.late(VALUES)[:0], "name": "net"})
    assert peer(describe, handle) == {
        "w": ("cuda:0", 0),
        "tied": ("cuda:0", 0),
        "b": ("cuda:0", 0),
        "step": ("cpu", 0),
        "none": ("cuda:0", 0),
    }
    peer(keep, "handle", handle)
    seen = peer(download_kept)
    assert seen["name"] == "net"
    assert seen["none"].shape == (0, 56)
    for name, values in {"w": VALUES, "tied": VALUES, "b": VALUES[0, :5], "step": range(3)}.items():
        np.testing.assert_array_equal(seen[name], values)


def describe(handle):
    views = interop.to(handle, "dlpack", copy=False)
    assert views["w"].ptr == views["tied"].ptr
    del views["name"]
    return {k: (str(v.device), v.ptr % (256 if v.device.is_gpu else 64)) for k, v in views.items()}


def test_a_gpu_tensor_shared_on_the_host(rig):
    handle = interop.share(rig.torch.late(VALUES.T), device="cpu")
    np.testing.assert_array_equal(interop.to(handle, "numpy", copy=False), VALUES.T)


@pytest.mark.parametrize("library", LIBRARIES)
def test_queued_work_keeps_a_dropped_slab_mapped(rig, library):
    tensor = opened(rig, library, interop.share(rig.cupy.late(VALUES)))
    result = getattr(rig, library).read_late(tensor, delay=True)
    del tensor
    gc.collect(1)
    others = [interop.share(-VALUES, device="cuda") for _ in range(2)]
    np.testing.assert_array_equal(result(), VALUES)
    np.testing.assert_array_equal(interop.to(others[1], "numpy"), -VALUES)


def echo(handle):
    return handle


def test_a_handle_comes_back_after_its_maker_has_dropped_it(rig, peer):
    peer(keep, "handle", interop.share(rig.cupy.late(VALUES)))
    interop.release_memory()
    np.testing.assert_array_equal(interop.to(peer(kept_handle), "numpy"), VALUES)


def kept_handle():
    return KEPT["handle"]


def pickled_share(values):
    return pickle.dumps(share_there(values))


def test_the_maker_is_killed(rig, peer, victim):
    before = set(os.listdir("/dev/shm"))
    used, unused = victim(share_there, VALUES), victim(share_there, -VALUES)
    unloaded = victim(pickled_share, VALUES)
    tensor = opened(rig, "torch", used)
    victim.kill()
    ballast = interop.share(np.zeros(8 << 20, np.uint8), device="cuda")  # would take freed pages
    np.testing.assert_array_equal(read(rig, "torch", tensor), VALUES)
    np.testing.assert_array_equal(interop.to(unused, "numpy"), -VALUES)
    interop.copy_into(used, VALUES * 2)
    np.testing.assert_array_equal(peer(read_there, "cupy", used), VALUES * 2)  # a third process
    with pytest.raises(interop.UnsupportedError, match="has gone"):
        pickle.loads(unloaded)
    del ballast
    assert not [name for name in set(os.listdir("/dev/shm")) - before if "cuda" in name]


def test_the_receiver_is_killed(rig, victim):
    handle = interop.share(rig.torch.late(VALUES))
    victim(open_there, "cupy", handle)
    victim.kill()
    np.testing.assert_array_equal(interop.to(handle, "numpy"), VALUES)
    interop.copy_into(handle, rig.torch.late(-VALUES))
    np.testing.assert_array_equal(interop.to(handle, "numpy"), -VALUES)


def count_there():
    tidy()
    return descriptor_count()


def test_many_sends_leave_descriptors_flat(rig, peer):
    def send(count):
        for step in range(count):
            seen = peer(read_there, "cupy", interop.share(VALUES[:2] + step, device="cuda"))
            np.testing.assert_array_equal(seen, VALUES[:2] + step)
        interop.release_memory()
        return descriptor_count(), peer(count_there)

    first, last = send(3), send(40)
    assert last[0] <= first[0] + 3
    assert last[1] <= first[1] + 3


def test_a_slab_that_does_not_fit(rig):
    huge = np.broadcast_to(np.float32(1), (1 << 37,))  # 512 GiB
    with pytest.raises(MemoryError, match=r"549,755,813,888 bytes does not fit on cuda:0"):
        interop.share(huge, device="cuda")
    handle = interop.share(VALUES, device="cuda")
    np.testing.assert_array_equal(interop.to(handle, "numpy"), VALUES)


def test_share_is_refused_in_a_capture(rig):
    tensor = rig.torch.late(VALUES)
    handle = interop.share(tensor)
    interop.release_memory()
    with rig.capture():
        interop.compact(tensor)
        for source in (tensor, VALUES, handle):
            with pytest.raises(interop.UnsupportedError, match="graph capture"):
                interop.share(source, device="cuda")


def number_gpus(uuids):
    _own["rig"].gpu.uuids = uuids


def place_there(handle):
    return str(interop.view(handle).device), interop.to(handle, "numpy"), _own["rig"].gpu.started


def test_a_gpu_is_found_by_its_uuid(simulated):
    peer = new_peer(simulated)
    try:
        handle = interop.share(simulated.cupy.late(VALUES, device=0))
        peer(number_gpus, [b"another GPU, #00", b"another GPU, #01"])
        handle = peer(echo, handle)  # passing it on needs no GPU
        with pytest.raises(interop.UnsupportedError, match=r"GPU-73696d75-.*CUDA_VISIBLE_DEVICES"):
            peer(place_there, handle)
        peer(number_gpus, simulated.gpu.uuids[::-1])
        device, values, started = peer(place_there, handle)
    finally:
        peer.kill()
    assert (device, started) == ("cuda:1", {1})
    np.testing.assert_array_equal(values, VALUES)


def test_a_container_on_two_gpus(simulated):
    state = [simulated.cupy.late(VALUES * (device + 1), device) for device in (0, 1)]
    for device, places in ((None, ["cuda:0", "cuda:1"]), ("cuda:1", ["cuda:1", "cuda:1"])):
        handle = interop.share(state, device=device)
        assert [str(view.device) for view in interop.to(handle, "dlpack")] == places
        np.testing.assert_array_equal(interop.to(handle, "numpy"), [VALUES, VALUES * 2])


def test_a_container_is_one_allocation_one_launch_and_one_wait(simulated):
    state = [simulated.torch.late(VALUES.T + index) for index in range(20)]
    handle = interop.share(state)
    counts = simulated.gpu.counts
    assert (len(simulated.gpu.mapped), counts["launch"], counts["synchronisation"]) == (1, 1, 1)
    tensors = interop.to(handle, simulated.torch.target)
    assert (counts["launch"], counts["synchronisation"]) == (1, 1)
    del handle, tensors
    interop.release_memory()
    assert eventually(lambda: not simulated.gpu.mapped)


def test_a_gpu_without_exportable_memory(simulated, monkeypatch):
    def refuse(device, nbytes):
        raise RuntimeError("cuMemCreate failed with CUDA driver error 801")

    monkeypatch.setattr(simulated.gpu, "create_exportable", refuse)
    with pytest.raises(interop.UnsupportedError, match=r"error 801.*device='cpu'"):
        interop.share(simulated.cupy.late(VALUES))


@pytest.mark.gpu
def test_the_uuid_is_the_one_that_torch_gives():
    import torch

    told = str(torch.cuda.get_device_properties(0).uuid).replace("-", "")
    assert gpus.runtime().uuid(0).hex() == told


@pytest.mark.gpu
def test_dropped_slabs_go_back_to_the_driver(real):
    """In all, twice what the card holds."""
    import torch

    source = torch.ones(1, dtype=torch.uint8, device="cuda").expand(2 << 30)
    for _ in range(torch.cuda.mem_get_info()[1] >> 30):
        assert interop.to(interop.share(source), "torch")[-1].item() == 1


@pytest.mark.gpu
def test_a_model_runs_on_weights_that_another_process_refreshes(real):
    import torch

    model, server = torch.nn.Linear(64, 8).cuda(), new_peer(real)
    try:
        handle = interop.share(model.state_dict())
        server(load_model, handle)
        for _ in range(3):
            torch.nn.init.normal_(model.weight)
            interop.copy_into(handle, model.state_dict())
            expected = model(torch.ones(64, device="cuda")).detach().cpu().numpy()
            for seen in server(run_model):
                np.testing.assert_allclose(seen, expected, atol=1e-4)
    finally:
        server.kill()


@pytest.mark.gpu
def test_the_example_on_a_gpu():
    shown = run_example("processes/refresh_weights.py")
    errors = [float(error) for error in re.findall(r"error (\S+),", shown)]
    assert errors[-1] < errors[0] / 50


def load_model(handle):
    import torch

    keep("handle", handle)
    keep("model", torch.nn.Linear(64, 8, device="meta"))
    KEPT["model"].load_state_dict(interop.to(handle, "torch"), assign=True)


def run_model():
    import torch

    weights = interop.to(KEPT["handle"], "jax")
    in_torch = KEPT["model"](torch.ones(64, device="cuda")).detach().cpu().numpy()
    return in_torch, np.asarray(weights["weight"].sum(1) + weights["bias"])
