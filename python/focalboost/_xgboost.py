"""Where this interpreter's XGBoost keeps its library."""

import importlib.util
import sys
from pathlib import Path


def library_path() -> str | None:
    """The file in the package, or in a conda environment. The package is not imported, which would take a second."""
    package = importlib.util.find_spec("xgboost")
    if package is None:
        return None
    name = {"darwin": "libxgboost.dylib", "win32": "xgboost.dll"}.get(sys.platform, "libxgboost.so")
    files = (Path(folder, "lib", name) for folder in [*(package.submodule_search_locations or []), sys.base_prefix])
    return next((str(file) for file in files if file.is_file()), None)
