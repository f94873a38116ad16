import ast
from pathlib import Path

import detexplain

# From the bottom up. Packages that share a layer don't import each other.
LAYERS = [
    "core",
    "adapters masking data",
    "methods",
    "metrics",
    "runs",
    "diagnosis",
    "report",
    "jobs",
    "cli __init__ __main__",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def test_imports_run_one_way():
    root, edges = Path(detexplain.__file__).parent, set()
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("detexplain."):
                edges.add((own, node.module.split(".")[1]))
    edges.remove(("__main__", "cli"))
    assert [(a, b) for a, b in edges if a != b and HEIGHTS[a] <= HEIGHTS[b]] == []
