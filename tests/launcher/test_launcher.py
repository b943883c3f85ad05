"""`gcrt launch` and `gcrt.install`, in processes of their own."""

import os
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

import gcrt
from gcrt.cli import main

LAUNCH = [sys.executable, "-m", "gcrt", "launch"]
STARTUP = str(Path(gcrt.__file__).parent / "launcher" / "startup")


def run(*command, cwd=None, **environment):
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=120)


def launched(program, *folders, python=sys.executable, cwd=None):
    """As the launcher starts it, without the launcher's own start."""
    path = os.pathsep.join([STARTUP, *map(str, folders)])
    result = run(python, "-c", textwrap.dedent(program), cwd=cwd, PYTHONPATH=path)
    assert result.returncode == 0, result.stderr
    return result


def test_workers_get_the_stand_ins_and_the_settings(tmp_path):
    program = """
        import multiprocessing, sys

        def report():
            import ai_edge_litert.interpreter, onnxruntime, tflite_runtime.interpreter
            from gcrt.launcher import settings
            modules = onnxruntime, ai_edge_litert.interpreter, tflite_runtime.interpreter
            print(*(each.__name__ for each in modules), settings.precision(), settings.may_fall_back(), flush=True)

        if __name__ == "__main__":
            for method in ("spawn", "forkserver"):
                worker = multiprocessing.get_context(method).Process(target=report)
                worker.start()
                worker.join()
            sys.exit(7)
    """
    (tmp_path / "application.py").write_text(textwrap.dedent(program))
    result = run(*LAUNCH, "--precision", "f16", "--fallback", "--", sys.executable, "-m", "application", cwd=tmp_path)
    assert result.stdout.splitlines() == ["gcrt.ort gcrt.litert gcrt.litert f16 True"] * 2, result.stderr
    assert result.returncode == 7


def test_signals_are_the_commands_own():
    assert run(*LAUNCH, "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


def test_a_command_that_cannot_start():
    result = run(*LAUNCH, "--", "no-such-command")
    assert result.returncode == 2 and "cannot start 'no-such-command'" in result.stderr


def test_a_python_that_would_ignore_the_launcher_is_refused(tmp_path):
    script = tmp_path / "tool"
    script.write_text("#!/usr/bin/python3 -sE\n")
    script.chmod(0o700)
    for words, option in ((["python3", "-X", "dev", "-I", "x.py"], "-I"), ([str(script)], "-sE")):
        result = CliRunner().invoke(main, ["launch", "--", *words])
        assert result.exit_code == 2 and f"with {option}," in result.stderr


def test_install_reaches_children_and_leaves_the_tools():
    program = """
        import gcrt, subprocess, sys
        gcrt.install()
        gcrt.install()
        import onnxruntime.datasets
        from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
        assert onnxruntime is gcrt.ort and issubclass(NoSuchFile, gcrt.GCError)
        subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"])
    """
    result = run(sys.executable, "-c", textwrap.dedent(program))
    assert result.stdout == "gcrt.ort\n", result.stderr


def test_install_changes_nothing_if_it_is_refused():
    import onnxruntime  # noqa: F401

    before = dict(os.environ), list(sys.meta_path)
    with pytest.raises(gcrt.InvalidArgumentError, match="the real onnxruntime is already imported"):
        gcrt.install()
    with pytest.raises(gcrt.InvalidArgumentError, match="precision"):
        gcrt.install("f8")
    assert (dict(os.environ), sys.meta_path) == before


def test_questions_about_the_packages_import_nothing_and_another_sitecustomize_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mine = True")
    program = """
        import sitecustomize, sys
        from importlib import metadata, util
        assert sitecustomize.mine
        for name in ("onnxruntime", "tflite_runtime", "ai_edge_litert"):
            assert util.find_spec(name) and metadata.version(name.replace("_", "-"))[0].isdigit()
        assert util.find_spec("tflite_runtime.interpreter")
        assert not {"gcrt", "numpy", "onnxruntime"} & sys.modules.keys()
    """
    launched(program, tmp_path)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


def test_a_python_without_gcrt_says_that_it_uses_the_real_runtime(bare_python, tmp_path):
    program = """
        from importlib.util import find_spec
        assert not find_spec("tflite_runtime")
        import onnxruntime.capi
        print(onnxruntime.capi.whose)
    """
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime" / "__init__.py").write_text("from onnxruntime import capi")
    (tmp_path / "onnxruntime" / "capi.py").write_text("whose = 'real'")
    result = launched(program, python=bare_python, cwd=tmp_path)
    assert result.stdout == "real\n" and "uses the real onnxruntime" in result.stderr


def test_without_the_real_packages(bare_python, tmp_path):
    for site in (Path(folder) for folder in sys.path if any(Path(folder).glob("*.dist-info"))):
        for package in site.iterdir():
            is_left_out = package.name.startswith(("onnxruntime", "ai_edge", "tflite_runtime", "gcrt"))
            if not is_left_out and not (tmp_path / package.name).exists():
                (tmp_path / package.name).symlink_to(package)
    (tmp_path / "gcrt").symlink_to(Path(gcrt.__file__).parent)
    program = """
        import gcrt, pytest
        from importlib.metadata import distributions, version
        from concurrent.futures import ThreadPoolExecutor
        assert set(ThreadPoolExecutor(4).map(__import__, ["onnxruntime"] * 4)) == {gcrt.ort}
        import onnxruntime.capi._pybind_state
        from ai_edge_litert.interpreter import Interpreter
        assert version("onnxruntime") == onnxruntime.__version__ and version("ai-edge-litert")
        assert "onnxruntime" not in [each.name for each in distributions()]
        gcrt.install(fallback=True)
        with pytest.raises(gcrt.UnsupportedError, match="not installed"):
            Interpreter(model_content=b"any", experimental_delegates=[1])
    """
    launched(program, tmp_path, python=bare_python, cwd=tmp_path)
