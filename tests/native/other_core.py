"""A pytest plugin that puts the extension named by WILDMATCH_CORE in place of the installed one."""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location

import wildmatch

spec = spec_from_file_location("wildmatch._core", os.environ["WILDMATCH_CORE"])
sys.modules[spec.name] = wildmatch._core = module_from_spec(spec)
spec.loader.exec_module(wildmatch._core)
