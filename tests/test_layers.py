import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "python/wildmatch"
LAYERS = """version errors messages vectors parallel storage plots ops schedulers distributed keys
cache data models features runs detection search openset catalogue training study diagnostics report
app cli __main__ __init__""".split()  # noqa: SIM905
MODULES = {file.relative_to(PACKAGE).with_suffix("").parts: file for file in PACKAGE.rglob("*.py")}


def imports_of(module):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("wildmatch"):
            source = tuple(node.module.split(".")[1:])
            for name in (one.name for one in node.names):
                options = (
                    (*source, name),
                    (*source, name, "__init__"),
                    source,
                    (*source, "__init__"),
                )
                yield next(one for one in options if one in MODULES)


def test_imports_point_one_way():
    wrong = [
        (module, other)
        for module in MODULES
        for other in imports_of(module)
        if LAYERS.index(other[0]) > LAYERS.index(module[0])
    ]
    assert not wrong


def test_no_files_import_each_other():
    graph = {module: set(imports_of(module)) for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(
        MODULES
    )  # Or it names a circle.
