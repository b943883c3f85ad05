"""Checks that `gcrt validate` reports each shader of a folder for its own fault.

    python tools/expect_findings.py FOLDER RULE:LINE...

There is one RULE:LINE for each shader, in the order of their names.
"""

import sys

from gcrt.validate import Validator
from gcrt.validate.frontend.folders import find_shaders


def main(folder: str, *expected: str) -> int:
    missed = 0
    for path, wanted in zip(find_shaders([folder])[0], expected, strict=True):
        found = [f"{finding.rule}:{finding.line}" for finding in Validator().check([path])]
        missed += wanted not in found
        print(f"{'ok    ' if wanted in found else 'MISSED'} {path.name}: expected {wanted}, found {' '.join(found)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
