"""Runs one case: DATA IMAGE OUT MODULE.FUNCTION [ARGUMENT...]. Its last line of output is JSON."""

import importlib
import json
import sys
from pathlib import Path

from scripts.benchmarks.inputs import Inputs

if __name__ == "__main__":
    module, function = sys.argv[4].split(".")
    case = getattr(importlib.import_module(f"scripts.benchmarks.{module}"), function)
    print(json.dumps(case(Inputs(*map(Path, sys.argv[1:4])), *sys.argv[5:])))
