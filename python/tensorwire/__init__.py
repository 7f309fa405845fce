"""Exact, fast serialization of NumPy, PyTorch and SciPy objects, with no pickle.

>>> import numpy as np, tensorwire as tw
>>> tw.loads(tw.dumps({"step": 42, "weights": np.ones(2)}))
{'step': 42, 'weights': array([1., 1.])}
"""

import importlib
import os
from typing import TYPE_CHECKING

# Before the native module, so that a Python with a C++ runtime of its own, as conda's has, loads
# that one. The system's may be too old for torch, and a process loads only one.
import numpy as _np  # noqa: F401

from tensorwire import _dtypes as _dtypes
from tensorwire._errors import Error
from tensorwire._io import File, dump_frames, dumps, load, loads, open, save
from tensorwire._native import Limits, Registry, Tensor, formats, set_thread_count, thread_count
from tensorwire._native import version as __version__

if TYPE_CHECKING:
    from tensorwire._channels import AsyncChannel, AsyncListener, Channel, Listener, Tls
    from tensorwire._groups import Group
    from tensorwire._types import (
        Message,
        PluginInfo,
        SelectedRows,
        SparseCoo,
        SparseCsr,
        TensorInfo,
    )
else:
    # Most programs use none of those, which would double the time of the import.
    def __getattr__(name):
        for module in ("_types", "_channels", "_groups") if name in __all__ else ():
            if found := getattr(importlib.import_module(f"tensorwire.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'tensorwire' has no attribute {name!r}")

    def __dir__():
        return [*{*globals(), *__all__}]


__all__ = [
    "AsyncChannel",
    "AsyncListener",
    "Channel",
    "Error",
    "File",
    "Group",
    "Limits",
    "Listener",
    "Message",
    "PluginInfo",
    "Registry",
    "SelectedRows",
    "SparseCoo",
    "SparseCsr",
    "Tensor",
    "TensorInfo",
    "Tls",
    "__version__",
    "dump_frames",
    "dumps",
    "formats",
    "get_include",
    "load",
    "loads",
    "open",
    "save",
    "set_thread_count",
    "thread_count",
]


def get_include() -> str:
    """The folder to give a compiler, for <tensorwire/plugin.h>."""
    return os.path.join(os.path.dirname(__file__), "include")
