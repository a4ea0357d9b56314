import json
import shutil
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402

from evreel.reconstruct.engine import EngineOptions  # noqa: E402
from evreel.reconstruct.fusion.networks import BlindNetwork, KeyedNetwork  # noqa: E402
from evreel.reconstruct.fusion.runtime import SHIPPED_WEIGHTS, Network  # noqa: E402
from evreel.reconstruct.registry import load_engine  # noqa: E402
from evreel.train.data.sources import open_takes  # noqa: E402
from evreel.train.fusion.examples import prepare  # noqa: E402
from evreel.train.fusion.recipe import KeyedRecipe  # noqa: E402
from evreel.train.fusion.weights import load_weights  # noqa: E402
from evreel.train.loop import STATE_FILE, Schedule, train  # noqa: E402
from support.scenes import psnr, render_withheld, sliding_disc  # noqa: E402


def test_the_tiny_preset_learns_and_its_folder_is_all_that_the_engine_needs(evreel, tmp_path):
    evreel("train", "fusion", "--preset", "tiny", "--steps", 60, "--data", "sim", "--out", tmp_path)
    before, *_, after = map(json.loads, (tmp_path / "keyed/log.jsonl").read_text().splitlines())
    assert after["psnr_db"] > before["psnr_db"] + 0.5

    engine = load_engine(EngineOptions(weights=str(tmp_path)))
    frames, truths = render_withheld(engine, sliding_disc())
    assert engine.weights != load_engine(EngineOptions()).weights
    assert psnr(frames, truths) > psnr(truths[0], truths) + 5


@pytest.mark.parametrize(("name", "architecture"), [("keyed", KeyedNetwork), ("blind", BlindNetwork)])
def test_the_shipped_onnx_is_the_torch_network(name, architecture, tmp_path):
    prepare(open_takes([Path("sim")]), tmp_path, takes=1, longest_gap=8, seed=5)
    load_weights(network := architecture().eval(), SHIPPED_WEIGHTS / name)
    planes = np.load(tmp_path / name / "0.npy")[1, : network.planes]
    expected = network(torch.from_numpy(planes)[None])[0].detach().numpy()
    shutil.copy(SHIPPED_WEIGHTS / f"{name}.onnx", tmp_path)
    exact, in_8_bits = (Network(each / name, [network.planes], "cpu") for each in (tmp_path, SHIPPED_WEIGHTS))
    assert np.abs(exact(list(planes)) - expected.clip(0, 255)).max() < 0.6
    assert psnr(in_8_bits(list(planes)), expected.clip(0, 255)) > 30


def test_a_training_that_the_first_release_began_goes_on(tmp_path):
    released = load_file(Path(__file__).parents[1] / "reconstruct/weights-0.1/keyed.safetensors")
    state = {"format": 1, "step": 7, "schedule": {}, "optimizer": {"state": {}, "param_groups": []}}
    (tmp_path / "keyed").mkdir()
    torch.save(
        state | {"parameters": {f"network.{k}": v.float() for k, v in released.items()}},
        tmp_path / "keyed" / STATE_FILE,
    )
    (tmp_path / "examples/blind").mkdir(parents=True)
    np.save(tmp_path / "examples/blind/0.npy", np.zeros((4, 9, 128, 144), np.uint8))
    prepare(open_takes([Path("sim")]), tmp_path / "examples", takes=2, longest_gap=8, seed=5)

    class Unsaved(KeyedRecipe):
        def save(self, folder):
            """Exporting is slow, and another test does it."""

    recipe = train(lambda: Unsaved(tmp_path, 2, None, 0), Schedule(8, 1, 1e-5), tmp_path / "keyed")
    assert [json.loads(line)["step"] for line in (tmp_path / "keyed/log.jsonl").read_text().splitlines()] == [
        8
    ]
    head = released["unet.head.weight"].float()
    assert torch.allclose(recipe.network.unet.head.weight[: len(head)], head, atol=1e-3)
