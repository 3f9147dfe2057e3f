"""Build the "Show the code" script for a view's numbers. The first value is assigned to `result`."""

from components.views.blocks import Blocks, walk_blocks
from components.views.codegen import Call, Code, Variable, walk_dependencies


def _append_comment(text: str, code: Code | Call) -> str:
    return f"{text}  # {code.comment}" if isinstance(code, Code) and code.comment else text


def build_script(blocks: Blocks) -> str | None:
    """Return the script for the `Code` blocks in `blocks`, or None if there are none."""
    code_blocks = [block for block in walk_blocks(blocks) if isinstance(block, Code)]
    if not code_blocks:
        return None
    lines, defined = ["import bertlab", ""], dict[str, str]()
    for code in code_blocks:
        for name in (part for part in walk_dependencies(code) if isinstance(part, Variable)):
            line = _append_comment(f"{name.name} = {name.code!r}", name.code)
            if defined.get(name.name, line) != line:  # redefined, so its dependents are stale too
                defined.clear()
            if name.name not in defined:
                lines.append(defined.setdefault(name.name, line))
        if code is code_blocks[0]:
            lines += [_append_comment(f"result = {code!r}", code), "print(result)"]
        else:
            lines.append(_append_comment(f"print({code!r})", code))
    return "\n".join(lines)
