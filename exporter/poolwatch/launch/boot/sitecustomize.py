"""Python imports this as it starts, because `poolwatch run` puts this folder first on PYTHONPATH.

It may be any version of Python, in any environment, so the syntax here is old and only the poolwatch package is loaded.
"""

import os
import sys


def _load_poolwatch(folder):  # type: (str) -> None
    # Not through sys.path, where the libraries installed beside it could replace the program's own.
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec("poolwatch", [folder])
    if spec is None or spec.loader is None:
        raise ImportError("poolwatch is not in " + folder)
    sys.modules["poolwatch"] = package = module_from_spec(spec)
    spec.loader.exec_module(package)


def _start():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    sys.path_importer_cache.pop(here, None)
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise ImportError("it needs Python 3.11 or newer")
        if "poolwatch" not in sys.modules:
            _load_poolwatch(os.path.dirname(os.path.dirname(os.path.dirname(here))))
        from poolwatch.launch.agent import install

        install()
    except Exception as error:
        sys.stderr.write("poolwatch: this process is not watched: " + str(error) + "\n")


_start()
# Hand over to the sitecustomize that this one hid. If there is none, site ignores the ImportError as usual.
_kept_alive = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
