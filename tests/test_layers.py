import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "python/wildmatch"
LAYERS = """version shell errors options messages vectors parallel mapping storage ops distributed
keys cache cache_upkeep io datasets models features runs detection search openset population
training study exports evaluation ui cli __main__ __init__""".split()  # noqa: SIM905
# `load` reads a study as it reads any table, so it opens the study's database.
OPENS_A_STUDY = ("io", "loading"), ("study", "store")
MODULES = {file.relative_to(PACKAGE).with_suffix("").parts: file for file in PACKAGE.rglob("*.py")}


def imports_of(module, for_annotations=True):
    """Those inside functions too."""
    body = ast.parse(MODULES[module].read_bytes()).body
    body = [one for one in body if for_annotations or not isinstance(one, ast.If)]
    for node in (node for one in body for node in ast.walk(one)):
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
        if LAYERS.index(other[0]) > LAYERS.index(module[0]) and (module, other[:2]) != OPENS_A_STUDY
    ]
    assert not wrong


def test_no_files_import_each_other():
    graph = {module: set(imports_of(module, for_annotations=False)) for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(
        MODULES
    )  # Or it names a circle.


def test_no_class_uses_the_private_members_of_another():
    exempt = {"_asdict", "_exit", "_fields", "_make", "_replace", "_cache_key"}
    for module, file in MODULES.items():
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
        members = [one for one in nodes if isinstance(one, ast.Attribute)]
        own = {one.attr for one in members if ast.unparse(one.value) in ("self", "super()")}
        own |= {one.name for one in nodes if isinstance(one, ast.FunctionDef)}
        private = {one.attr for one in members if re.fullmatch(r"_[a-z]\w*", one.attr)}
        assert private - own <= exempt, module
