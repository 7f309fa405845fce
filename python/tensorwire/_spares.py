"""The last large results of `dumps`. One that its caller has dropped is filled again.

malloc takes each block of 32 MiB or more from the kernel, which spends as long on clearing it as
the copy takes. No other way leads to reused memory: a `bytes` object owns its content.
"""

import os
import threading

_KEPT_SECONDS = 2

# Two, because in a loop the last result is still in use during the next call.
KEPT: list[bytes] = []
_timed = threading.Lock()  # Held while a timer runs.


def _forget() -> None:
    if _timed.locked():
        _timed.release()
    KEPT.clear()


def keep(result: bytes) -> None:
    KEPT[:] = [*KEPT[-1:], result]
    if not _timed.acquire(blocking=False):
        return
    timer = threading.Timer(_KEPT_SECONDS, _forget)
    timer.name, timer.daemon = "tensorwire-spares", True
    try:
        timer.start()
    except RuntimeError:  # The system has no thread to give, or Python is shutting down.
        _forget()


os.register_at_fork(after_in_child=_forget)
