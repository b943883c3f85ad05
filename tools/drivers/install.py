"""Fetches and builds the drivers on Debian 12 or later, on x86-64. Only build tools are installed system-wide."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from catalogue import ANGLE, BUILT, HOME

_ARCHIVE = "http://deb.debian.org/debian"
_MESA = "25.0.7"
_MESA_SHA256 = "592272df3cf01e85e7db300c449df5061092574d099da275d19e97ef0510f8a6"
_PACKAGES = (
    *("mmdebstrap", "debian-archive-keyring", "g++", "bison", "flex", "ninja-build", "pkg-config"),
    *("libdrm-dev", "libexpat1-dev", "libglvnd-core-dev", "zlib1g-dev"),
)
_ANGLE_FILES = ("libEGL.so", "libGLESv2.so", "libvk_swiftshader.so", "libvulkan.so.1", "vk_swiftshader_icd.json")

# Only what the shims and the compilers need.
_UNWANTED = ("llvm", "glx", "gbm", "gles1", "xmlconfig", "zstd", "gallium-va", "gallium-vdpau", "gallium-xa")
_OPTIONS = (
    *("--wrap-mode=nodownload", "--buildtype=plain", "-Doptimization=2", "-Db_ndebug=true"),
    *("-Dplatforms=", "-Dvulkan-drivers=", "-Dgallium-drivers=v3d,panfrost", "-Dtools=drm-shim,intel"),
    *("-Degl=enabled", "-Dglvnd=enabled", *(f"-D{feature}=disabled" for feature in _UNWANTED)),
)
_TARGETS = {
    "src/egl/libEGL_mesa.so.0.0.0": "libEGL_mesa.so.0",
    f"src/gallium/targets/dri/libgallium-{_MESA}.so": "",
    "src/broadcom/drm-shim/libv3d_noop_drm_shim.so": "",
    "src/panfrost/drm-shim/libpanfrost_noop_drm_shim.so": "",
    "src/intel/tools/libintel_noop_drm_shim.so": "",
}

# Mesa's v3d shim is a Raspberry Pi 4 that refuses compute jobs. These are its registers, and a Pi 5's.
_V3D_IDENTITIES = {"0x04443356": "0x07443356", "0x81001422": "0x81001431", "0x00000e00": "0x00000700"}


def install() -> None:
    """Make the drivers' folders. Each appears whole or not at all, so a second call does only what is left."""
    steps = {HOME / "sid": _unpack_newest_mesa, ANGLE: _unpack_angle, BUILT: _build_mesa}
    missing = {folder: make for folder, make in steps.items() if not folder.exists()}
    if missing:
        as_root = [] if os.geteuid() == 0 else ["sudo"]
        _run(*as_root, "apt-get", "update", "-qq")
        _run(*as_root, "apt-get", "install", "-qq", "--no-install-recommends", *_PACKAGES)
    for folder, make in missing.items():
        print(f"Making {folder}", flush=True)
        _make_whole(folder, make)


def _make_whole(folder: Path, make: Callable[[Path, Path], None]) -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HOME) as name:
        result = Path(name, "result")
        result.mkdir()
        make(result, Path(name))
        result.rename(folder)


def _run(*words: object, **options: object) -> None:
    """Run a command, and show its output only if it fails."""
    done = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode:
        sys.exit(f"{done.stdout[-4000:]}\n{words[0]} failed")


def _unpack_newest_mesa(result: Path, scratch: Path) -> None:
    asked = ("Acquire::http", "Acquire::Check-Valid-Until", "Acquire::Check-Date")
    hosts_settings = subprocess.check_output(["apt-config", "dump", *asked], text=True).splitlines()
    _run(
        *("mmdebstrap", "--mode=chrootless", "--variant=extract", "--include=libegl1,libegl-mesa0,mesa-drm-shim"),
        *(f"--aptopt={setting}" for setting in hosts_settings),
        *("sid", result, _ARCHIVE),
    )


def _unpack_angle(result: Path, scratch: Path) -> None:
    """Chromium's package has ANGLE, and SwiftShader to run it on. Newer ones, such as 156, leave it out."""
    offers = subprocess.check_output(["apt-cache", "madison", "chromium-common"], text=True).splitlines()
    oldest = offers[-1].split("|")[1].strip()
    _run("apt-get", "download", f"chromium-common={oldest}", "libxnvctrl0", cwd=scratch)
    for package in scratch.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, scratch)
    for name in (*_ANGLE_FILES, "libXNVCtrl.so.0"):
        shutil.copy(next((scratch / "usr" / "lib").rglob(name)), result)
    if b"eglInitialize" not in (result / "libEGL.so").read_bytes():
        sys.exit(f"chromium-common {oldest} has no ANGLE; put the files of an older one into {ANGLE}")
    (result / "libEGL.so.1").symlink_to("libEGL.so")


def _build_mesa(result: Path, scratch: Path) -> None:
    address, archive = f"{_ARCHIVE}/pool/main/m/mesa/mesa_{_MESA}.orig.tar.xz", scratch / "mesa.tar.xz"
    _run("/usr/lib/apt/apt-helper", "download-file", address, archive, f"SHA256:{_MESA_SHA256}")
    with tarfile.open(archive) as files:
        files.extractall(scratch)
    source, build, tools = scratch / f"mesa-{_MESA}", scratch / "build", scratch / "tools"
    _extend_v3d_shim(source / "src" / "broadcom" / "drm-shim" / "v3d_noop.c")

    _run(sys.executable, "-m", "venv", tools)
    _run(tools / "bin" / "pip", "install", "meson", "mako", "packaging", "pyyaml")
    environment = os.environ | {"PATH": f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    _run("meson", "setup", build, source, *_OPTIONS, env=environment)
    _run("ninja", "-C", build, *_TARGETS, env=environment)
    for target, new_name in _TARGETS.items():
        shutil.copy(build / target, result / new_name)


def _extend_v3d_shim(path: Path) -> None:
    text = path.read_text().replace("static const uint32_t v3d42_reg_map", "const uint32_t v3d42_reg_map")
    for pi4, pi5 in _V3D_IDENTITIES.items():
        text = text.replace(pi4, f'getenv("V3D_IS_71") ? {pi5} : {pi4}')
    entry = "[DRM_V3D_SUBMIT_TFU] = v3d_ioctl_noop,"
    path.write_text(text.replace(entry, entry + entry.replace("TFU", "CSD")))
