"""Loads the modules that the engine hands over, and runs the last one."""

import sys

if tuple(sys.version_info) < (3, 9):
    sys.exit(f"it is Python {sys.version.split()[0]}, and scripts need 3.9 or later")
# A file in the working directory must not take the place of a standard module.
sys.path[:] = filter(None, sys.path)

import json
import os

for name, source in json.loads(os.environ.pop("FLOWFILE_MODULES")):
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(module))
module.main()
