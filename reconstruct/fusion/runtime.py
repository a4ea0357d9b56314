"""Runs an exported network with ONNX Runtime."""

from collections.abc import Container, Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidGraph, InvalidProtobuf

from evreel.core.errors import EvreelError
from evreel.core.recording import Image
from evreel.reconstruct.filters import saturate
from evreel.reconstruct.trial import DeviceError

SHIPPED_WEIGHTS = Path(__file__).with_name("weights")

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_MULTIPLE = 16
_PIECE_SIDE = 320
"""A much larger picture outgrows the processor's cache, and costs twice as much for each pixel."""

_REACH = 2 * _MULTIPLE
"""How far each piece sees into the next."""


class _Span(NamedTuple):
    """The rows or columns that one piece is shown, and those among them that it supplies."""

    seen: slice
    kept: slice


class Network:
    """Any number of threads may call it, and each call uses one core.

    With no `device`, it runs on CUDA if ONNX Runtime's GPU build is installed, and otherwise on the CPU.
    Only there does it use an 8-bit file, and take a large picture in overlapping pieces.
    """

    def __init__(self, stem: Path, planes: Container[int], device: str | None) -> None:
        device = device or ("cuda" if _CUDA in onnxruntime.get_available_providers() else "cpu")
        path = stem.with_suffix(".int8.onnx")
        if device != "cpu" or not path.exists():
            path = stem.with_suffix(".onnx")
        if not path.is_file():
            raise EvreelError(
                f"{path} does not exist.", "Give {weights} the folder that `evreel train fusion` wrote."
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Regions come in every size, and memory planned or pooled for each of them would never be given back.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        self.model = path.read_bytes()
        providers = _providers(device)
        try:
            self._session = onnxruntime.InferenceSession(self.model, options, providers)
        except (InvalidArgument, InvalidGraph, InvalidProtobuf) as error:
            raise EvreelError(f"{path} is damaged, or is not an ONNX model: {error}") from error
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise DeviceError(f"ONNX Runtime cannot load {path} on {device}: {error}") from error
        declared = {given.name: given.shape for given in self._session.get_inputs()}
        if (
            list(declared) != ["planes"]
            or len(declared["planes"]) != 4
            or declared["planes"][1] not in planes
        ):
            raise EvreelError(f"{path} is not one of fusion's networks. Train it with `evreel train fusion`.")
        # Without its libraries, the CUDA provider gives way to the CPU's with only a warning.
        if device != "cpu" and _CUDA not in self._session.get_providers():
            raise DeviceError(
                "ONNX Runtime cannot use CUDA.", "See why with `evreel doctor`, or give {device:cpu}."
            )
        self.device, self._planes = device, declared["planes"][1]
        self.channels: int = self._session.get_outputs()[0].shape[1]

    def __call__(self, planes: Sequence[Image]) -> Image:
        """Planes of any one size, to channels × height × width bytes. It takes as many as it declares."""
        (height, width), planes = planes[0].shape, planes[: self._planes]
        if self.device != "cpu" or height * width <= _PIECE_SIDE**2:
            return self._run(planes)

        def piece(rows: _Span, columns: _Span) -> Image:
            made = self._run([plane[rows.seen, columns.seen] for plane in planes])
            return made[:, rows.kept, columns.kept]

        rows, columns = (list(_spans(side)) for side in (height, width))
        return np.block([[piece(row, column) for column in columns] for row in rows])

    def _run(self, planes: Sequence[Image]) -> Image:
        height, width = planes[0].shape
        batch = np.empty((1, len(planes), height + -height % _MULTIPLE, width + -width % _MULTIPLE), np.uint8)
        np.stack(planes, out=batch[0, :, :height, :width])
        batch[..., height:, :width] = batch[..., height - 1 : height, :width]
        batch[..., width:] = batch[..., width - 1 : width]
        made = self._session.run(None, {"planes": batch})[0][0]
        return saturate(made.reshape(len(made), -1)).reshape(made.shape)[:, :height, :width]


def _spans(side: int) -> Iterator[_Span]:
    step = _MULTIPLE * ceil(side / ceil(side / _PIECE_SIDE) / _MULTIPLE)
    for start in range(0, side, step):
        lead = min(start, _REACH)
        yield _Span(slice(start - lead, start + step + _REACH), slice(lead, lead + step))


def _providers(device: str) -> list[str | tuple[str, dict[str, str]]]:
    kind, _, index = device.partition(":")
    if device == "cpu":
        return [_CPU]
    if kind != "cuda" or not (index or "0").isdecimal():
        raise EvreelError(f"fusion cannot run on {device!r}. Choose cpu, cuda or cuda:N.")
    if _CUDA not in onnxruntime.get_available_providers():
        raise EvreelError(
            "fusion needs evreel's [gpu] extra to run on CUDA.", "Install it, or give {device:cpu}."
        )
    onnxruntime.preload_dlls()
    # The default search times every algorithm anew for each size of region.
    return [(_CUDA, {"device_id": index or "0", "cudnn_conv_algo_search": "HEURISTIC"}), _CPU]
