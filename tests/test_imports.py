"""Architecture rules: package layers, import cycles, uses of Streamlit, and mutation of session state."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from benchmarks.harness import ROOT
from components.catalog import PAGES

# Each package may import those before it. "bertlab" is its top-level modules and engine/.
LAYERS = """
bertlab bertlab.readers bertlab.analysis bertlab.heads bertlab.training bertlab.visualization
components.catalog components.migrations components.locales components.lessons components.runtime
components.state components.views components.pages components.widgets components.export
components.ui components.layout components.server app components.cli bertlab.cli
""".split()
ALLOWED_IMPORTERS = {
    "streamlit": (
        "app",
        "components.runtime.streamlit_compat",
        "components.runtime.server_config",
        "components.ui",
        "components.layout",
        "components.server",
    ),
    "plotly": ("components.views", "components.pages", "components.export"),
    "bertviz": ("components.pages.attention",),
    "scipy": (),
    "benchmarks": (),
}
STATE_CLASSES = {"SessionState", "LessonNavigation", "LessonDraft", "Workspace", "UploadGroup", "JobOwner"}
MUTATING_METHODS = set("add append clear discard extend insert pop remove setdefault sort update".split())

FILES = [ROOT / "app.py", *(ROOT / "bertlab").rglob("*.py"), *(ROOT / "components").rglob("*.py")]
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file for file in FILES
}


def iter_imports(module):
    """Yield what `module` imports, also in functions, for type checking, and by `import_module`."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from resolve_dynamic_import(node.args[0])


def resolve_dynamic_import(argument):
    """Raise `ValueError` for a module name that is neither a literal nor an entry of `PAGES`."""
    if ast.unparse(argument).startswith("PAGES["):
        return PAGES.values()
    return [ast.literal_eval(argument)]


IMPORTS = {module: set(iter_imports(module)) for module in MODULES}


def is_in(module, package):
    return f"{module}.".startswith(f"{package}.")


def get_layer_index(module):
    return max((index for index, package in enumerate(LAYERS) if is_in(module, package)), default=0)


def test_packages_import_only_lower_layers():
    upward = [
        (a, b)
        for a in MODULES
        for b in IMPORTS[a]
        if b in MODULES and get_layer_index(b) > get_layer_index(a)
    ]
    assert upward == []


def test_there_is_no_import_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) > len(MODULES)  # raises on a cycle


def test_only_the_compatibility_module_imports_streamlit_internals():
    def imports_internals(path):
        return re.search(r"^\s*(from streamlit\b|import streamlit\.)", path.read_text("utf-8"), re.MULTILINE)

    assert [name for name, path in MODULES.items() if imports_internals(path)] == [
        "components.runtime.streamlit_compat"
    ]


@pytest.mark.parametrize("library", ALLOWED_IMPORTERS)
def test_a_library_is_imported_only_by_allowed_modules(library):
    importers = [module for module in MODULES if any(is_in(name, library) for name in IMPORTS[module])]
    assert [
        module
        for module in importers
        if not any(is_in(module, allowed) for allowed in ALLOWED_IMPORTERS[library])
    ] == []


def iter_mutated_attributes(tree):
    """Yield each attribute node that `tree` assigns, deletes, or mutates by subscript or method call."""
    for node in ast.walk(tree):
        target = None
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = node
        elif isinstance(node, ast.Attribute) and node.attr in MUTATING_METHODS:
            target = node.value
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute):
            yield target


def test_session_state_is_mutated_only_by_its_own_methods():
    """Fields are matched by name, so a mutation through a local alias is not detected."""
    trees = {
        name: ast.parse(path.read_bytes()) for name, path in MODULES.items() if is_in(name, "components")
    }
    classes = [
        node
        for tree in trees.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and node.name in STATE_CLASSES
    ]
    assert {node.name for node in classes} == STATE_CLASSES
    fields = {item.target.id for node in classes for item in node.body if isinstance(item, ast.AnnAssign)}
    violations = [
        f"{name}:{node.lineno} {ast.unparse(node)}"
        for name, tree in trees.items()
        for node in iter_mutated_attributes(tree)
        if node.attr in fields and ast.unparse(node.value) != "self"
    ]
    assert violations == []
