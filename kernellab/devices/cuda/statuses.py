"""CUDA status codes, in the user's terms."""

import contextlib
from collections.abc import Iterator

from cupy.cuda import driver, runtime

from kernellab.errors import Error, KernelFault, KernelTimeout, LaunchError

CUDA_ERRORS = (runtime.CUDARuntimeError, driver.CUDADriverError)
FAULTS = {
    700: "accessed an illegal address. Check the indices against the arrays' sizes.",
    710: "failed an assert.",
    714: "overflowed its stack. Recurse less deeply, or use smaller local arrays.",
    715: "ran an illegal instruction.",
    716: "accessed a misaligned address. A vector type needs an address that is a multiple of its size.",
    717: "used an address in the wrong memory space.",
    718: "jumped to an invalid address. Check the function pointers.",
    719: "was stopped by the GPU, after a trap or an access outside its shared memory.",
}
REFUSALS = {
    2: "the GPU is out of memory. Free some arrays, or use smaller ones.",
    209: "it was compiled for another architecture than this GPU's. Leave out `arch`.",
    701: "the GPU lacks the registers for this block. Use a smaller block.",
    720: "a cooperative grid must fit the GPU all at once. Use fewer blocks.",
}
WATCHDOG = 702


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except CUDA_ERRORS as error:
        raise _translate(error.status, str(error)) from None


def _translate(status: int, text: str) -> Error:
    if status == WATCHDOG:
        return KernelTimeout("stopped by the display's watchdog. Do less work in one launch.")
    if status in FAULTS:
        return KernelFault(FAULTS[status])
    return LaunchError(REFUSALS.get(status, text))
