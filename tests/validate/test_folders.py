import os
import subprocess
import sys

from click.testing import CliRunner

from gcrt.cli.validate import command
from gcrt.validate.frontend.folders import find_shaders

BODY = """layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Data { float v[]; };
void main() { v[gl_GlobalInvocationID.x] = 1.0; }
"""
WHOLE = "#version 310 es\n" + BODY

CHECKED = {
    "a.comp": WHOLE,
    "deep/b.CSH": WHOLE,
    "c.shader": "// A comment.\n" + WHOLE,
    "no_ending": WHOLE,
    "d.comp.glsl": '#version 310 es\n#include "body.h"\n',
}
NAMED = {
    "e.glsl": BODY,
    "body.h": BODY,
    "f.frag": "#version 310 es\nvoid main() {}\n",
    "g.glsl": '#version 310 es\n#include "body.h"\n',
    "h.compute": "[numthreads(8, 1, 1)] void Main() {}\n",
    "host.py": f'SHADER = """\n{WHOLE}"""\n',
    ".i.comp": WHOLE,
    "j.spv": "",
}
NO_SHADERS = {"notes.txt": "local_size_x", "helper.glsl": "float one() { return 1.0; }", "Host.cs": "class Host {}"}


def test_every_shader_is_checked_or_named(tmp_path):
    for name, text in (CHECKED | NAMED | NO_SHADERS | {".old/k.comp": WHOLE}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "loop").symlink_to(tmp_path)
    checked, passed_over = find_shaders(tmp_path)
    assert set(checked) == {tmp_path / name for name in CHECKED}
    assert set(passed_over) == {tmp_path / name for name in (*NAMED, ".old", "loop")}
    assert tmp_path / "e.glsl" in find_shaders(tmp_path, has_preamble=True)[0]


def test_the_command_names_them_even_without_linux(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    (tmp_path / "a.comp").write_text(WHOLE)
    (tmp_path / "b.glsl").write_text(BODY)
    result = CliRunner().invoke(command, ["--no-driver", str(tmp_path)])
    assert result.exit_code == 0
    assert "b.glsl: it has no #version" in result.stderr
    assert result.stderr.endswith("1 shader: no findings; 1 of 1 lines ran; 1 file skipped\n")


def test_importing_gcrt_needs_no_c_library():
    code = """
import concurrent.futures.thread, ctypes, logging, os, random, numpy
ctypes.CDLL = None
del os.register_at_fork
from gcrt.gl.fork import claim_driver
claim_driver()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
