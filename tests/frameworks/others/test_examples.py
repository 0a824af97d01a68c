"""The examples that need ONNX Runtime, or the network."""

import numpy as np
import skimage.data
from PIL import Image
from scipy import ndimage

from tests.support.examples import run_example


def test_the_image_pipeline_finds_the_edges_that_scipy_finds(tmp_path):
    photo = skimage.data.astronaut()[:300]
    Image.fromarray(photo).save(tmp_path / "photo.png")
    shown = run_example("image_pipeline.py", tmp_path / "photo.png", tmp_path / "edges.png")
    assert "to ONNX Runtime: copy" in shown
    assert "to torch: view" in shown

    grey = photo @ [0.299, 0.587, 0.114]
    slopes = (ndimage.sobel(grey, axis, mode="constant") for axis in (0, 1))
    expected = np.minimum(np.hypot(*slopes), 255)
    np.testing.assert_allclose(Image.open(tmp_path / "edges.png"), expected, atol=0.51)


def test_the_image_pipeline_names_a_missing_file(tmp_path):
    said = run_example("image_pipeline.py", tmp_path / "absent.png", "edges.png", status=2)
    assert "absent.png" in said
    assert "Traceback" not in said


def test_the_checkpoint_arrives_bit_exact_and_knows_its_words():
    shown = run_example("checkpoint.py")
    assert "All 103 tensors are bit-exact" in shown
    assert "kings" in shown
    assert "rivers" in shown
