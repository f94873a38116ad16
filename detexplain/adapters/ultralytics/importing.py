"""Imports Ultralytics without the network access and the files that its import normally causes."""

import atexit
import contextlib
import io
import os
import shutil
import sys
import tempfile
from types import ModuleType
from unittest.mock import patch

from platformdirs import user_config_path

from detexplain.core.errors import require


def import_tasks() -> ModuleType:
    """Import and return `ultralytics.nn.tasks`, which defines its networks and their loader.

    On its first import Ultralytics looks for the network, turns on analytics if it finds one,
    prints to standard output, and saves a settings file with an id of this machine.
    """
    require("torch", "ultralytics")  # first, since Ultralytics would limit it to one thread
    variables = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    if "ultralytics" not in sys.modules and not _user_has_settings():
        variables["YOLO_CONFIG_DIR"] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, variables["YOLO_CONFIG_DIR"], ignore_errors=True)
    with patch.dict(os.environ, variables), contextlib.redirect_stdout(io.StringIO()):
        return require("ultralytics.nn.tasks", "ultralytics")


def _user_has_settings() -> bool:
    """Return whether the user has settings that their own Ultralytics code may rely on."""
    folder = user_config_path("Ultralytics", appauthor=False, roaming=True)
    return "YOLO_CONFIG_DIR" in os.environ or (folder / "settings.json").exists()
