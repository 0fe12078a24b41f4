"""Settings of the process and the device that make the same work quicker."""

import ctypes
import platform
import sys

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def tune_process() -> None:
    """For processes that are ours alone: these settings are global, and a library user's are theirs to make."""
    # glibc would hand each large tensor back to the kernel, which zeroes it afresh on every step.
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def on_amd() -> bool:
    return "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def half_precision(device_type: str) -> torch.dtype | None:
    """The 16-bit type that the device computes in natively, if it has one. Emulating one is slower than float32."""
    if device_type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Intel's AVX-512 has bf16 instructions too, but without AMX they are no quicker than float32's.
    quick = torch.cpu.get_capabilities().get("avx512_bf16" if on_amd() else "amx_bf16", False)
    return torch.bfloat16 if device_type == "cpu" and quick else None
