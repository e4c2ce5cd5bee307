"""The worker behind the Python rows of `cargo xtask bench`.

Its arguments are bubblewrap's command line. Each line of input names a way to run /bin/true, and
it answers with the seconds that this took.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module

import provebox

TRUE = ["/bin/true"]


def zerobox() -> None:
    module = import_module("zerobox")
    beside = os.path.join(module.__path__[0], "../bin")
    os.environ.setdefault("ZEROBOX_BIN", shutil.which("zerobox", path=beside) or "zerobox")
    module.Sandbox.create({"allow_write": ["."]}).exec(TRUE[0], []).text()


def sandlock() -> None:
    box = import_module("sandlock").Sandbox(fs_readable=["/"], fs_writable=[".", "/dev/null"])
    assert box.run(TRUE).success


def main() -> None:
    with provebox.Sandbox().session() as session:
        ways: dict[str, Callable[[], object]] = {
            "bare": lambda: subprocess.run(TRUE, capture_output=True, check=True),
            "bwrap": lambda: subprocess.run(sys.argv[1:], capture_output=True, check=True),
            "run": lambda: provebox.Sandbox().run(TRUE, check=True),
            "session": lambda: session.run(TRUE, check=True),
            "zerobox": zerobox,
            "sandlock": sandlock,
        }
        for line in sys.stdin:
            start = time.perf_counter()
            ways[line.strip()]()
            print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
