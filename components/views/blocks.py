"""Blocks are plain data, from which the page, live previews, downloads and "Show the code" are built."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from typing import Any

from bertlab.errors import InputError
from components.runtime.jobs import JobFunction
from components.runtime.model_cache import ModelLoad
from components.state.settings import Action, Settings
from components.state.uploads import UploadKind
from components.views.codegen import Code

RowsFactory = Callable[[], Iterable[Sequence[object]]]  # lazily yields a header, then rows of raw values
Reducer = Callable[[Settings, Any], Settings]  # (settings, selected value) -> new settings


@dataclass
class Figure:
    """A block with downloadable data. `source` names its input (sentences or data set) and its model."""

    title: str
    rows: RowsFactory | None
    source: Sequence[str] | None = field(default=None, kw_only=True)


@dataclass
class CanvasFigure(Figure):
    widget: str  # NAME.js draws `data`. For a figure of the input, data["tokenCount"] is the token count
    key: str
    data: dict[str, Any]
    reducer: Reducer | None = None


@dataclass
class Chart(Figure):
    key: str
    figure: Any  # a Plotly figure
    height: int


@dataclass
class Table(Figure):
    header: Sequence[str]
    body: Sequence[tuple[str, Sequence[object]]]  # (CSS class, cells) for each row
    text_column_count: int  # the remaining columns are numeric


@dataclass
class DeferredPayload:
    """Large data for the figure with this `id`. It is sent after the figure, and not resent with it."""

    id: str
    get_data: Callable[[], Any]
    is_sent: bool  # False if too large, in which case the server sends one part at a time


@dataclass
class Text:
    kind: str  # see export/markup.py
    paragraphs: Sequence[str]


@dataclass
class Headline:
    """A view's finding for the current input. `term` is the glossary key of the technique that it shows."""

    text: str
    term: str = ""


@dataclass
class TaggedWords:
    words: Sequence[tuple[str, str | None]]


@dataclass
class Button:
    label: str
    action: Action
    key: str
    kind: Any = "secondary"


@dataclass
class Note:
    text: str
    kind: str = "info"  # or "warning" or "error"
    button: Button | None = None


@dataclass
class ErrorBlock:
    """Replaces the blocks that a view did not yield because it raised an `InputError`."""

    key: str
    params: dict[str, Any]


@dataclass
class Control:
    """An input widget. See controls.py for the values of `kind`."""

    kind: str
    name: str
    label: str
    value: Any
    reducer: Reducer
    titles: dict[Any, str] = field(default_factory=dict)  # the label of each option
    props: dict[str, Any] = field(default_factory=dict)


@dataclass
class FileMenu:
    kind: UploadKind


@dataclass
class FileStatus:
    """An upload's status: why it was rejected, the active file, and its sheet, encoding and columns."""

    kind: UploadKind
    default_title: str = ""  # of the data that is used without an upload, if not the bundled sample


@dataclass
class Download:
    label: str
    name: str  # the file name
    generate_chunks: Callable[[], Iterable[bytes]]
    note: str = ""


@dataclass
class Task:
    """A long-running job, drawn as a start button with a time estimate, then as progress. See tasks.py."""

    slot: str
    key: Hashable  # every input that the result depends on
    work: JobFunction
    label: str
    estimated_seconds: float
    build_preview: Callable[[Any], "Blocks"] | None = None  # blocks for a partial result
    is_automatic: bool = False  # it starts without a click
    is_trained: bool = False  # the result holds trained weights, which affects eviction
    has_cache_notice: bool = True  # a caption says that results for other keys are retained
    nbytes: int = 0  # the expected size of a large result, which must fit the memory quota
    is_optional: bool = False  # the view is complete without it, so an exported lesson does not start it
    is_done: bool = False


@dataclass
class ModelLoading:
    """A second model that the view is waiting for."""

    name: str
    load: ModelLoad


@dataclass
class Group:
    kind: str  # "stack", "row", "box", "popover" or "columns"
    children: list["Block"]
    props: dict[str, Any] = field(default_factory=dict)


Block = (
    CanvasFigure
    | Chart
    | Table
    | DeferredPayload
    | Text
    | Headline
    | TaggedWords
    | Button
    | Note
    | ErrorBlock
    | Control
    | FileMenu
    | FileStatus
    | Download
    | Task
    | ModelLoading
    | Group
    | Code
)
Blocks = Iterable[Block]


@dataclass(frozen=True)
class PartialView:
    """A view after only `layer_count` layers of the forward pass, which the live preview may display."""

    layer_count: int
    build_blocks: Callable[[], Blocks]
    required_layer_count: int  # for the view's main result, such as the selected head


def catch_input_errors(blocks: Blocks) -> Iterator[Block]:
    try:
        yield from blocks
    except InputError as error:
        yield ErrorBlock(error.key, error.params)


def walk_blocks(blocks: Blocks) -> Iterator[Block]:
    for block in blocks:
        yield block
        if isinstance(block, Group):
            yield from walk_blocks(block.children)


def attach_source(
    source: Sequence[str] | Callable[[Figure], Sequence[str]], blocks: Blocks
) -> Iterator[Block]:
    """Set the `source` of each figure that has none."""
    for block in blocks:
        for figure in walk_blocks([block]):
            if isinstance(figure, Figure) and figure.source is None:
                figure.source = source(figure) if callable(source) else source
        yield block


def stack(blocks: Blocks, kind: str = "stack", **props: Any) -> Group:
    return Group(kind, list(catch_input_errors(blocks)), props)


def row(*blocks: Block, **props: Any) -> Group:
    return Group("row", list(blocks), {"vertical_alignment": "center"} | props)


def columns(widths: Sequence[float], *parts: Blocks, **props: Any) -> Group:
    return Group("columns", [stack(part) for part in parts], {"spec": widths, "gap": "large"} | props)


def heading(text: str) -> Text:
    return Text("heading", [text])


def caption(*paragraphs: str) -> Text:
    """Return explanatory text that a lecturer can say instead. Presenter mode hides it."""
    return Text("caption", paragraphs)


def detail(text: str) -> Text:
    """Return small text that is essential to the page. Presenter mode keeps it."""
    return Text("detail", [text])


def table(
    header: Sequence[str],
    body: Sequence[tuple[str, Sequence[object]]],
    text_column_count: int = 1,
    csv_rows: Sequence[Sequence[object]] | None = None,
) -> Table:
    """Return a `Table`. If the cells are formatted, `csv_rows` has the header and raw values to download."""
    rows = csv_rows or [header, *(cells for _, cells in body)]
    return Table(" · ".join(filter(None, header)), lambda: rows, header, body, text_column_count)


def _get_key(block: Block) -> str | None:
    match block:
        case CanvasFigure() | Chart() | Button():
            return block.key
        case Control():
            return block.name
        case Task():
            return block.slot
    return "table" if isinstance(block, Table) else None


def _is_always_included(block: Block) -> bool:
    """Return whether `block` is a warning, an error or a supporting block that no step filters out."""
    return isinstance(block, ErrorBlock | DeferredPayload | Code | ModelLoading) or (
        isinstance(block, Note) and block.kind != "info"
    )


def _filter_preview(keys: Collection[str], build_preview: Callable[[Any], Blocks], result: Any) -> Blocks:
    return filter_blocks(keys, build_preview(result))


def filter_blocks(keys: Collection[str], blocks: Blocks) -> Iterator[Block]:
    """Yield the blocks whose key is in `keys`, and those that are always included, for a lesson step."""
    for block in blocks:
        if isinstance(block, Group):
            parts = [list(filter_blocks(keys, [child])) for child in block.children]
            props = dict(block.props)
            if block.kind == "columns":
                props["spec"] = list(compress(props["spec"], parts))
            if any(parts):
                yield Group(block.kind, list(chain(*parts)), props)
        elif isinstance(block, Task) and block.slot in keys and block.build_preview:
            yield replace(block, build_preview=partial(_filter_preview, keys, block.build_preview))
        elif _get_key(block) in keys or _is_always_included(block):
            yield block
