"""Format results as the Markdown tables in docs/benchmarks.md."""

from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)


def format_ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def format_speedup(ratio: float, target: float) -> str:
    return f"{ratio:.1f}× (target {target:g}{'' if ratio >= target else ', missed'})"


def format_slowdown(ratio: float, target: float) -> str:
    return f"{ratio:.2f}×{'' if ratio <= target else ' (missed)'}"


def format_budget_use(seconds: float, budget_seconds: float) -> str:
    """Format `seconds` in milliseconds and as a fraction of `budget_seconds`, in bold if over budget."""
    text = f"{seconds * 1000:,.0f} ({seconds / budget_seconds:.1f})"
    return text if seconds <= budget_seconds else f"**{text}**"
