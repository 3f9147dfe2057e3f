"""Extract the source lines of `bertlab.scratch` that compute a stage."""

import ast
import textwrap
from functools import cache
from pathlib import Path

import bertlab

# The locals in scratch.py that hold a stage, where they differ from the stage's name.
_STAGE_VARIABLES = {
    "sum": ("total",),
    "weights": ("scores", "weights"),
    "concatenated": ("mixed", "concatenated"),
}


@cache
def get_stage_source(stage: str) -> str:
    """Return the assignments to the variables of `stage`, after the definitions of the modules they call."""
    source = Path(bertlab.__file__).with_name("scratch.py").read_text("utf-8")
    variables = _STAGE_VARIABLES.get(stage, (stage,))
    for definition in ast.parse(source).body:
        methods = {
            node.name: node.body
            for node in getattr(definition, "body", ())
            if isinstance(node, ast.FunctionDef)
        }
        statements = [
            statement
            for statement in methods.get("forward", ())
            if _get_assignment_targets(statement) & set(variables)
        ]
        if statements and isinstance(definition, ast.ClassDef):
            used = {
                ast.unparse(n)
                for statement in statements
                for n in ast.walk(statement)
                if isinstance(n, ast.Attribute)
            }
            modules = [
                statement
                for statement in methods["__init__"]
                if _get_assignment_targets(statement) & used - {"self.dropout"}
            ]
            lines = source.splitlines()
            texts = [
                "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
                for statement in (*modules, *statements)
            ]
            return "\n".join([f"# {definition.name}", *map(textwrap.dedent, texts)])
    return ""


def _get_assignment_targets(statement: ast.stmt) -> set[str]:
    return {ast.unparse(node.targets[0]) for node in ast.walk(statement) if isinstance(node, ast.Assign)}
