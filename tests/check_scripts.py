"""Lint and type-check each widget's script as the browser receives it. `make lint` runs this.

Diagnostics give line numbers of the concatenated script, and print the line.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bertlab.visualization import payloads
from components import widgets

ROOT = Path(__file__).parent.parent
DENO = Path(sys.executable).with_name("deno")
# Properties that the scripts add to built-in objects, and globals that another script defines.
DECLARATIONS = """
declare var Plotly: any, readTheme: (root: Element, isPresenterMode: boolean) => void,
  decompressBase64: (base64: string) => Promise<Uint8Array>;
interface Window {
  isUrlWritten: boolean;
  previewSocket?: WebSocket & { sessionId: string };
  bertlabIsStaticPage?: boolean;
  bertlabDeferredPayload?: any;
  bertlabTab?: { importedDrafts: Set<string>; lastHistoryEntry: any; urlTimer: number; isTyping: boolean };
  bertlabGetInputTexts?: () => string;
}
interface ParentNode {
  querySelector(selector: string): HTMLElement;
  querySelectorAll(selector: string): NodeListOf<HTMLElement>;
}
interface HTMLCanvasElement { boxes?: any[]; curves?: any[]; hitRegions?: any[] }
"""
# A parameter with one of these names gets that type, so that its method calls are checked.
PARAMETER_TYPES = {"renderer": "CanvasRenderer", "view": "View", "heatmap": "Heatmap"}


def build_scripts() -> dict[str, str]:
    """Return each script by file name. Shared names are exported, since no widget uses all of them."""
    files = [*Path(widgets.__file__).parent.glob("*.js"), *payloads.ASSET_DIRECTORY.glob("*.js")]
    scripts = {file.name: widgets.read_source(file.stem)[0] for file in files if "." not in file.stem}
    shared = "".join(file.read_text("utf-8") for file in (payloads.ASSET_DIRECTORY / "shared").glob("*.js"))
    shared_names = {"PALETTE", *find_top_level_names(shared)}
    for name in sorted(shared_names):
        if all(len(re.findall(rf"\b{name}\b", script)) < 2 for script in scripts.values()):
            sys.exit(f"No widget uses the shared name {name}.")
    for file_name, script in scripts.items():
        exports = ", ".join(sorted(shared_names & find_top_level_names(script)))
        scripts[file_name] = f"{annotate_parameters(script)}\nexport {{ {exports} }};\n"
    return scripts | {"static_page.js": (ROOT / "components/export/static_page.js").read_text("utf-8")}


def annotate_parameters(script: str) -> str:
    """Insert a JSDoc type before the parameters in `PARAMETER_TYPES`, in function and method signatures."""
    for name, type_name in PARAMETER_TYPES.items():
        signature = rf"^((?:  |function )\w+\((?:\w+, )*)(?={name}[,)].*{{$)"
        script = re.sub(signature, rf"\1/** @type {{{type_name}}} */ ", script, flags=re.MULTILINE)
    return script


def find_top_level_names(script: str) -> set[str]:
    return set(re.findall(r"^(?:const|let|class|function|async function) (\w+)", script, re.MULTILINE))


def check_scripts() -> int:
    """Return 0 if both `deno lint` and `deno check` pass."""
    scripts = build_scripts()
    config = (ROOT / "deno.json").read_text("utf-8")
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    with TemporaryDirectory() as directory:
        for file_name, text in (scripts | {"globals.d.ts": DECLARATIONS, "deno.json": config}).items():
            Path(directory, file_name).write_text(text, "utf-8")
        commands = (["lint", *scripts], ["check", "--quiet", "globals.d.ts", *scripts])
        results = [subprocess.run([DENO, *args], cwd=directory, env=environment) for args in commands]
    return int(any(result.returncode for result in results))


if __name__ == "__main__":
    sys.exit(check_scripts())
