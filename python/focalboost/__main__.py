"""The `focalboost` command."""

import os
import signal
import sys

from focalboost import _core
from focalboost._xgboost import library_path


def main() -> int:
    # Python's own handler would run only once the command had returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if path := library_path():
        os.environ.setdefault(_core.LIBRARY_VARIABLE, path)
    return _core.run(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
