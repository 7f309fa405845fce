"""The Python package, and what a Python user would pick instead. Cases are named WORK/WHO."""

import io
import os
import pickle
import tempfile
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
import safetensors.torch
import tenso
import tensorwire as tw
import torch
from huggingface_hub import hf_hub_download

from bench import timing

Call = Callable[[], object]
Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]

MODELS = {"MiniLM": "sentence-transformers/all-MiniLM-L6-v2", "ResNet-50": "timm/resnet50.a1_in1k"}
ARRAYS: dict[str, dict[str, tuple[int, ...]]] = {
    "small": {"a": (5, 5), "b": (10, 10)},
    "many": {f"t{index}": (256,) for index in range(1000)},
    "64 MiB": {"w": (4096, 4096)},
}


def arrow_dumps(arrays: dict[str, Any]) -> tuple[Any, int]:
    """At its best: one allocation from its pool, and a threaded copy."""
    tensors = [pa.Tensor.from_numpy(array) for array in arrays.values()]
    buffer = pa.allocate_buffer(sum(map(pa.ipc.get_tensor_size, tensors)))
    sink = pa.FixedSizeBufferWriter(buffer)
    sink.set_memcopy_threads(pa.cpu_count())
    for tensor in tensors:
        pa.ipc.write_tensor(tensor, sink)
    return buffer, len(tensors)


def arrow_loads(blob: tuple[Any, int]) -> list[Any]:
    reader = pa.BufferReader(blob[0])
    return [pa.ipc.read_tensor(reader).to_numpy() for _ in range(blob[1])]


def torch_dumps(state: Any) -> bytes:
    sink = io.BytesIO()
    torch.save(state, sink)
    return sink.getvalue()


ARRAY_CODECS: dict[str, Codec] = {
    "ours": (tw.dumps, tw.loads),
    "ours, copies": (tw.dumps, partial(tw.loads, copy=True)),
    "pickle 5": (partial(pickle.dumps, protocol=5), pickle.loads),
    "safetensors": (safetensors.numpy.save, safetensors.numpy.load),
    "Arrow IPC": (arrow_dumps, arrow_loads),
    "tenso": (tenso.dumps, tenso.loads),
}
STATE_CODECS: dict[str, Codec] = {
    "ours": (tw.dumps, tw.loads),
    "safetensors": (safetensors.torch.save, safetensors.torch.load),
    "torch.save": (torch_dumps, lambda blob: torch.load(io.BytesIO(blob))),
}


def safetensors_save(path: Path, state: Any) -> None:
    """With the promise that `tw.save` makes: the file and its name are on disk."""
    safetensors.torch.save_file(state, path)
    for each in (path, path.parent):
        descriptor = os.open(each, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


FILE_CODECS: dict[str, tuple[str, Callable[[Path, Any], None], Callable[[Path], Any]]] = {
    "ours": ("model.tw", tw.save, tw.load),
    "safetensors": ("model.safetensors", safetensors_save, safetensors.torch.load_file),
}


@cache
def arrays(work: str) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {name: random.random(shape, np.float32) for name, shape in ARRAYS[work].items()}


@cache
def state_dict(model: str) -> OrderedDict[str, Any]:
    mapped = safetensors.torch.load_file(hf_hub_download(MODELS[model], "model.safetensors"))
    return OrderedDict((name, tensor.clone()) for name, tensor in mapped.items())


def round_trip(codec: Codec, source: Callable[[str], Any], work: str) -> Call:
    dumps, loads = codec
    tree = source(work)
    return lambda: loads(dumps(tree))


def encode(codec: Codec, work: str) -> Call:
    return partial(codec[0], arrays(work))


def encode_and_keep(codec: Codec, work: str) -> Call:
    """Results stay alive, as in a list, so that no `bytes` object can be filled again."""
    tree, kept = arrays(work), deque[Any](maxlen=2)
    return lambda: kept.append(codec[0](tree))


def save(who: str, model: str, folder: Path) -> Call:
    name, write, _ = FILE_CODECS[who]
    return partial(write, folder / name, state_dict(model))


def load(who: str, model: str, folder: Path) -> Call:
    save(who, model, folder)()
    name, _, read = FILE_CODECS[who]
    return lambda: [tensor.sum() for tensor in read(folder / name).values()]


def cases(folder: Path) -> dict[str, timing.Setup]:
    found: dict[str, timing.Setup] = {}
    for who, codec in ARRAY_CODECS.items():
        for work in ("small", "many"):
            found[f"{work}/{who}"] = partial(round_trip, codec, arrays, work)
        found[f"64 MiB/{who}"] = partial(encode, codec, "64 MiB")
        found[f"64 MiB kept/{who}"] = partial(encode_and_keep, codec, "64 MiB")
    del found["many/tenso"]  # It holds at most 255 arrays.
    for model in MODELS:
        for who, codec in STATE_CODECS.items():
            found[f"{model}/{who}"] = partial(round_trip, codec, state_dict, model)
        for who in FILE_CODECS:
            found[f"{model} save/{who}"] = partial(save, who, model, folder)
            found[f"{model} load/{who}"] = partial(load, who, model, folder)
    return found


if __name__ == "__main__":
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="build") as scratch:
        timing.main(cases(Path(scratch)))
