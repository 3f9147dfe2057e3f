"""Scripts that draw blocks in the browser: NAME.js, with NAME.css where needed. There is no build step."""

from pathlib import Path

from bertlab.visualization import payloads
from components.state.settings import Settings
from components.views.blocks import CanvasFigure

_NON_CANVAS_WIDGETS = ("deferred_payload", "live_preview", "popover_menus", "save", "session_restore")


def read_source(name: str) -> tuple[str, str]:
    """Return the JavaScript and the CSS of the widget `name`."""
    (file,) = (*Path(__file__).parent.glob(f"{name}.js"), *payloads.ASSET_DIRECTORY.glob(f"{name}.js"))
    return payloads.load_assets(file, uses_canvas=name not in _NON_CANVAS_WIDGETS)


def pack_figure(figure: CanvasFigure, settings: Settings) -> bytes:
    common_data: dict[str, object] = {
        "translations": payloads.load_translations(settings.language),
        "isPresenterMode": settings.is_presenting,
        "source": figure.source or [],
    }
    if settings.visible_blocks or figure.data.get("isStandalone"):  # click targets are unavailable
        translations = payloads.load_translations(settings.language)
        link_hints = {key: "" for key in translations if key.startswith("click_")}
        common_data["translations"] = translations | link_hints | settings.t.sections["standalone"]
    texts = [settings.a, settings.b] if figure.data.get("tokenCount") else None
    return payloads.pack_payload(
        figure.data
        | common_data
        | {"key": figure.key, "inputTexts": texts, "highlightedPart": settings.highlighted_part}
    )
