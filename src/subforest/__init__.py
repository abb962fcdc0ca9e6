"""Absolute risk when events compete.

The public names are listed in __init__.pyi. Each loads on first use, so that a command or a cluster job pays
only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
