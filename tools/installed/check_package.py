"""Check that the installed gcrt has one version, and exactly the files that the argument lists.

tools/check-install runs the programs of this folder, in an environment that holds only gcrt and its dependencies.
"""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import gcrt

assert Path(gcrt.__file__).is_relative_to(sys.prefix), f"{gcrt.__file__} is not the installed copy"
assert metadata.version("gcrt") == gcrt.__version__
assert subprocess.check_output(["gcrt", "--version"], text=True).split()[-1] == gcrt.__version__

expected = set(Path(sys.argv[1]).read_text().split())
installed = {str(file) for file in metadata.files("gcrt") if file.parts[0] == "gcrt" and file.suffix != ".pyc"}
assert installed == expected, f"missing: {expected - installed}; unexpected: {installed - expected}"
print(f"gcrt {gcrt.__version__} has its {len(installed)} files")
