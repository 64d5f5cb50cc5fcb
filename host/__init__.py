"""The controller, its configuration, run folders and the command line.

Each command is one function here: `from host import calibrate, evaluate, train`.
"""

import lazy_loader

# Imported on first use, so that `testbed --help` does not wait for NumPy. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
