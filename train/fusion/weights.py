"""A network's files: safetensors to train it further, and ONNX in 32 bits and in 8 to run it."""

import logging
import warnings
from collections.abc import Iterable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from safetensors.torch import load_file, save
from torch import Tensor

from evreel.core.errors import EvreelError
from evreel.core.replace import replacing
from evreel.reconstruct.fusion.networks import BlindNetwork, KeyedNetwork
from evreel.train.fusion.examples import Examples

_HEAD = "unet.head.weight"
_FAINT = 0.03


def load_weights(network: KeyedNetwork | BlindNetwork, stem: Path) -> None:
    if not (path := stem.with_suffix(".safetensors")).is_file():
        raise EvreelError(f"{path} does not exist. Give --weights the --out folder of `evreel train fusion`.")
    network.load_state_dict(upgraded(network, load_file(path)))


def upgraded(network: KeyedNetwork | BlindNetwork, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Grow evreel 0.1's smaller weights to fit. What they lack starts faint, since zeros would not learn."""
    grown = {key: _FAINT * value for key, value in network.state_dict().items()}
    for key, value in tensors.items():
        grown[key][tuple(map(slice, value.shape))] = value
    return grown


def save_weights(network: KeyedNetwork | BlindNetwork, stem: Path, typical: Iterable[Examples]) -> None:
    """`typical` examples set the ranges of the 8-bit activations."""
    tensors = {key: value.half().contiguous().cpu() for key, value in network.state_dict().items()}
    with replacing(stem.with_suffix(".safetensors")) as path:
        path.write_bytes(save(tensors))
    # Exporting a copy made from those tensors keeps the two files equal, whatever device trains.
    copy = type(network)().eval()
    copy.load_state_dict(tensors)
    with replacing(stem.with_suffix(".onnx")) as path:
        _export(copy, path)
    with replacing(stem.with_suffix(".int8.onnx")) as path:
        _quantise(
            stem.with_suffix(".onnx"), path, (example[:1, : network.planes, :64, :64] for example in typical)
        )


def _export(network: KeyedNetwork | BlindNetwork, path: Path) -> None:
    example = torch.zeros(1, network.planes, 64, 96, dtype=torch.uint8)
    sides = {2: 16 * torch.export.Dim("rows"), 3: 16 * torch.export.Dim("columns")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), input_names=["planes"], dynamic_shapes=(sides,), verbose=False
        )
    assert program
    # The exporter notes each node's source line, and with it the paths of the machine that trained.
    for node in program.model.graph:
        node.metadata_props.clear()
    program.save(path, external_data=False)


def _quantise(source: Path, path: Path, inputs: Iterable[Examples]) -> None:
    """Quantise the convolutions before the head, whose scores and corrections need their precision."""
    from onnxruntime import quantization  # only after evreel.reconstruct has turned its telemetry off

    class Inputs(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = ({"planes": np.ascontiguousarray(planes)} for planes in inputs)

        def get_next(self) -> dict[str, Examples] | None:
            return next(self.feeds, None)

    nodes = (graph := onnx.load(source).graph).node
    first = next(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    head = next(index for index, node in enumerate(nodes) if _HEAD in node.input)
    levels = nodes[first].input[0]
    logging.disable(logging.WARNING)  # its advice, on the root logger, is for models from other exporters
    try:
        with redirect_stdout(StringIO()):
            quantization.quantize_static(
                source,
                path,
                Inputs(),
                nodes_to_quantize=[node.name for node in nodes[first:head]],
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                calibrate_method=quantization.CalibrationMethod.Percentile,
                extra_options={
                    "CalibPercentile": 99.99,
                    "TensorQuantOverrides": {levels: [{"rmin": np.float32(0), "rmax": np.float32(255)}]},
                },
                reduce_range=True,  # or sums overflow on processors without VNNI
            )
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(path)
    _take_bytes(model.graph, levels)
    _round_evenly(model.graph, next(each for each in graph.initializer if each.name == nodes[first].input[1]))
    onnx.save(model, path)


def _take_bytes(graph: onnx.GraphProto, levels: str) -> None:
    """The planes are bytes already, so they need not be turned into the floats `levels` and back."""
    rounding = next(node for node in graph.node if levels in node.input)
    rounding.CopyFrom(onnx.helper.make_node("Identity", ["planes"], rounding.output))
    graph.node.remove(next(node for node in graph.node if levels in node.output))


def _round_evenly(graph: onnx.GraphProto, kernel: onnx.TensorProto) -> None:
    """Round the first kernel so that its sums hold, since it takes small differences of large levels."""
    tensors = {each.name: each for each in graph.initializer}
    exact, steps = to_array(kernel), to_array(tensors[f"{kernel.name}_scale"])
    sums = np.rint(exact.reshape(len(exact), -1).cumsum(1) / steps[:, None])
    rounded = np.diff(sums, prepend=0).reshape(exact.shape).astype(np.int8)
    tensors[name := f"{kernel.name}_quantized"].CopyFrom(from_array(rounded, name))
