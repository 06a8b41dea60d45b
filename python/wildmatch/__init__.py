"""Tell individual wild animals apart in photographs."""

import lazy_loader

# The names are listed in __init__.pyi. Importing each on first use lets commands start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
