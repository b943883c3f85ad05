"""The validator on macOS and Windows, which are imitated by taking away what they lack."""

import os
import subprocess
import sys

# The libraries load first, as they choose their own ways by sys.platform.
WITHOUT_LINUX = """
import concurrent.futures.process, concurrent.futures.thread, ctypes, locale, logging, mmap, os, random, shutil
import signal, subprocess, sys, tempfile, uuid, click, numpy.random, platformdirs, rich.progress

for name in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[name] = None
shutil._use_fd_functions = False
for name in (
    "fork register_at_fork sched_getaffinity getuid geteuid uname sysconf pread pwrite memfd_create "
    "O_NONBLOCK O_CLOEXEC O_NOFOLLOW O_DIRECTORY O_TMPFILE RTLD_NOLOAD RTLD_DEEPBIND"
).split():
    vars(os).pop(name, None)
for name in [name for name in vars(mmap) if name.startswith(("MAP_", "MADV_", "PROT_"))]:
    delattr(mmap, name)
del signal.SIGKILL
locale.getencoding = locale.getpreferredencoding = lambda *_: "cp1252"

def no_library(self, name, *others, **named):
    raise OSError(name) if name else TypeError("Windows has no library without a name")
ctypes.CDLL.__init__ = no_library

import gcrt
from gcrt.cli import main
assert [finding.rule for finding in gcrt.validate.Validator().check(".")] == ["shared-race"]
main(["validate", ".", "--coverage", "lines.info"])
"""

SHADER = r"""#version 310 es
// gcrt: -I parts\common
// Größe ≤ 64
#include "size.glsl"
layout(std430, binding = 0) buffer Data { float v[]; };
shared float tile[64];
void main() {
    tile[gl_LocalInvocationIndex] = v[gl_GlobalInvocationID.x];
    v[gl_GlobalInvocationID.x] = tile[63u - gl_LocalInvocationIndex];
}
"""


def test_it_needs_nothing_of_linux(tmp_path):
    (tmp_path / "parts" / "common").mkdir(parents=True)
    (tmp_path / "parts" / "common" / "size.glsl").write_text("layout(local_size_x = 64) in;")
    (tmp_path / "反転.comp").write_text(SHADER, encoding="utf-8", newline="\r\n")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_LINUX],
        cwd=tmp_path,
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        encoding="cp1252",
    )
    assert done.stdout.startswith(r"\u53cd\u8ee2.comp:9: error: race on `tile`"), done.stderr
    assert (done.returncode, "glslang alone" in done.stderr) == (1, True)
    assert "SF:反転.comp" in (tmp_path / "lines.info").read_text(encoding="utf-8")
