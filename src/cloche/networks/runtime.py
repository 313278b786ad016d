"""JAX's device, compiler options and persistent compilation cache."""

import os
from collections.abc import Callable
from contextlib import suppress

import jax

from cloche.files import get_cache_directory

CPU_COMPILER_OPTIONS: dict[str, str | int | bool] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE",
    "xla_backend_optimization_level": 1,
}
"""Use the processor's widest vectors, and skip the compiler passes that do not speed up small loops."""
MIN_CACHED_COMPILE_TIME_S = 0.1

# JAX would otherwise reserve most of a GPU's memory for the first process, and leave none for other workers.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def get_gpu_name() -> str | None:
    """Return the name of JAX's default device, or None if that is the CPU."""
    device = jax.devices()[0]
    return None if device.platform == "cpu" else str(device.device_kind)


def enable_compilation_cache() -> None:
    """Store compiled code in the cache directory, unless that is read-only or JAX already has a cache configured."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with suppress(OSError):
        directory = get_cache_directory() / "compiled"
        directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.access(directory, os.W_OK):
            update_config: Callable[[str, object], None] = jax.config.update
            update_config("jax_compilation_cache_dir", str(directory))
            update_config("jax_persistent_cache_min_compile_time_secs", MIN_CACHED_COMPILE_TIME_S)
