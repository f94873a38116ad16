"""Imports run one way: between packages, and between the modules inside each."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import detexplain

# From the bottom up. Packages that share a layer don't import each other.
LAYERS = [
    "core",
    "io system",
    "stats",
    "adapters perturb data viz",
    "probe explanation evaluation legacy",
    "experiment",
    "methods findings",
    "metrics options",
    "report",
    "runs",
    "data_checks",
    "studies",
    "live repairing",
    "jobs",
    "cli __init__",
    "__main__",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def import_graph():
    """Each module's imports, with those inside functions and those only for types."""
    root = Path(detexplain.__file__).parent
    paths = {".".join(p.relative_to(root).with_suffix("").parts): p for p in root.rglob("*.py")}
    graph = {}
    for module, path in paths.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("detexplain."):
                source = node.module.removeprefix("detexplain.")
                for name in node.names:
                    candidates = (f"{source}.{name.name}", source, f"{source}.__init__")
                    graph[module].add(next(one for one in candidates if one in paths))
    return graph


def test_packages_import_only_those_below():
    edges = {
        (module.split(".")[0], imported.split(".")[0])
        for module, imports in import_graph().items()
        for imported in imports
    }
    assert len(edges) > 20
    assert [(a, b) for a, b in edges if a != b and HEIGHTS[a] <= HEIGHTS[b]] == []


def test_no_modules_import_each_other():
    graph = import_graph()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # or CycleError


def test_no_study_imports_another():
    studies = {
        (module.split(".")[1], imported.split(".")[1])
        for module, imports in import_graph().items()
        for imported in imports
        if module.count(".") > 1 < imported.count(".")
        and module.startswith("studies.")
        and imported.startswith("studies.")
    }
    assert len(studies) >= 3
    assert [(a, b) for a, b in studies if a != b] == []


def test_evaluation_knows_no_model():
    used = {
        imported.split(".")[0]
        for module, imports in import_graph().items()
        for imported in imports
        if module.startswith("evaluation.")
    }
    assert used == {"core", "data", "stats", "evaluation"}


def sources():
    root = Path(detexplain.__file__).parent
    return {
        p.relative_to(root).as_posix(): ast.parse(p.read_text("utf-8")) for p in root.rglob("*.py")
    }


def test_no_class_name_is_defined_twice():
    names = Counter(
        node.name
        for tree in sources().values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_only_one_function_can_say_passed():
    makers = {
        path
        for path, tree in sources().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Checked"
    }
    assert makers == {"findings/finding.py"}
