"""The drivers that the tool knows, and how to run a program on each."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

HOME = user_cache_path("gcrt-tools")
BUILT = HOME / "built"  # Debian 13's Mesa for the GPUs that Debian serves only on Arm
NEWEST = HOME / "sid" / "usr" / "lib" / "x86_64-linux-gnu"  # Debian unstable's Mesa, with the C library that it needs
ANGLE = HOME / "angle"


@dataclass(frozen=True)
class Driver:
    """A folder of GL libraries, and the settings with which they act as one GPU's driver."""

    libraries: Path
    shim: Path | None = None  # stands in for the kernel and the GPU: shaders are compiled, and nothing is executed
    settings: dict[str, str] = field(default_factory=dict)
    may_spill: bool = False

    def command(self, words: list[str]) -> list[str]:
        """Return the command that runs `words` on this driver. With the newest Mesa, its children do not get it."""
        if self.libraries != NEWEST:
            return words
        program, *arguments = words
        loader = [str(NEWEST / "ld-linux-x86-64.so.2"), "--library-path", str(NEWEST)]
        preload = ["--preload", str(self.shim)] if self.shim else []
        return [*loader, *preload, shutil.which(program) or program, *arguments]

    def environment(self) -> dict[str, str]:
        # Mesa gives no statistics of a cached shader, nor from a thread of its own.
        variables = {"GCRT_DEVICE": "0", "MESA_SHADER_CACHE_DISABLE": "true", "GALLIUM_THREAD": "0"}
        if self.libraries != NEWEST:
            variables |= {"LD_LIBRARY_PATH": str(self.libraries), "LD_PRELOAD": str(self.shim or "")}
        return os.environ | variables | self.settings


def _mali(gpu_id: str, may_spill: bool = False) -> Driver:
    return Driver(BUILT, BUILT / "libpanfrost_noop_drm_shim.so", {"PAN_GPU_ID": gpu_id}, may_spill)


def _adreno(gpu_id: str) -> Driver:
    return Driver(NEWEST, NEWEST / "libfreedreno_noop_drm_shim.so", {"FD_GPU_ID": gpu_id, "FD_MESA_DEBUG": "shaderdb"})


DRIVERS = {
    "pi4": Driver(BUILT, BUILT / "libv3d_noop_drm_shim.so"),
    "pi5": Driver(BUILT, BUILT / "libv3d_noop_drm_shim.so", {"V3D_IS_71": "1"}),
    "mali-860": _mali("860", may_spill=True),  # T860: Midgard, with 16 vector registers
    "mali-7212": _mali("7212"),  # G52: Bifrost
    "mali-9093": _mali("9093"),  # G57: Valhall
    "adreno-618": _adreno("618"),
    "adreno-740": _adreno("740"),
    "intel-tgl": Driver(NEWEST, BUILT / "libintel_noop_drm_shim.so", {"INTEL_STUB_GPU_PLATFORM": "tgl"}),
    "amd-renoir": Driver(NEWEST, NEWEST / "libamdgpu_noop_drm_shim.so", {"AMDGPU_GPU_ID": "renoir"}),
    "llvmpipe": Driver(NEWEST, None, {"GCRT_DEVICE": "llvmpipe"}),
    "angle": Driver(ANGLE, None, {"ANGLE_DEFAULT_PLATFORM": "swiftshader"}),
}
COMPILE_ONLY = [name for name, driver in DRIVERS.items() if driver.shim]
