"""Package calls that can be both run and printed, so that "Show the code" shows exactly what ran."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import bertlab
from bertlab.encoding import MAX_TOKENS
from components.catalog import TRAINED_PREFIX
from components.runtime import server_config
from components.state.uploads import ParsedUpload
from components.state.view_context import ViewContext


class Call:
    """A deferred call of `function`. Arguments that are a `Call` or a `Variable` are evaluated first."""

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __call__(self, **extra_kwargs: Any) -> Any:
        kwargs = {name: _evaluate_argument(argument) for name, argument in self.kwargs.items()}
        return self.function(*map(_evaluate_argument, self.args), **kwargs, **extra_kwargs)

    def __repr__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs.items())]
        return f"bertlab.{self.function.__name__}({', '.join(arguments)})"


class Code:
    """A block with the expression that reproduces a view's numbers. `parts` fill the `{}` of `template`."""

    def __init__(self, template: str, /, *parts: Any, comment: str = "") -> None:
        self.template, self.parts, self.comment = template, parts, comment

    def __repr__(self) -> str:
        return self.template.format(*map(repr, self.parts))


@dataclass(frozen=True, repr=False)
class Variable:
    """A script variable: `get_value` returns its value in the app, and `code` is the equivalent source."""

    name: str
    get_value: Callable[[], Any]
    code: Code | Call

    def __repr__(self) -> str:
        return self.name


def _evaluate_argument(argument: Any) -> Any:
    if isinstance(argument, Variable):
        return argument.get_value()
    return argument() if isinstance(argument, Call) else argument


def walk_dependencies(node: Any) -> Iterator[Call | Variable]:
    """Yield every `Call` and `Variable` in `node`, each after its dependencies."""
    if isinstance(node, Code):
        children = [*node.parts]
    elif isinstance(node, Call):
        children = [*node.args, *node.kwargs.values()]
    else:
        children = [node.code] if isinstance(node, Variable) else []
    for child in children:
        yield from walk_dependencies(child)
    if isinstance(node, Call | Variable):
        yield node


def unbind_variable(variable: Variable) -> Variable:
    """Return a print-only `variable`, so that a result can keep its code without holding a model or file."""
    return replace(variable, get_value=lambda: None)


def evaluate_cached(context: ViewContext, call: Call) -> Any:
    """Return the result of `call`, cached by its source. Its variables must be bound to `context`."""
    return context.get_or_compute(repr(call), call)


def build_load_code(name: str) -> Code:
    """Return the code that loads model `name`.

    A model trained in the app must be saved first, by default to a directory of the same name.
    """
    comment = "save it first, and name that directory here" if name.startswith(TRAINED_PREFIX) else ""
    if server_config.get_source(name) != name:
        comment = "a directory on the server: name your copy of it here"
    return Code("bertlab.load({})", name.removeprefix(TRAINED_PREFIX), comment=comment)


def bind_model(context: ViewContext) -> Variable:
    return Variable("model", lambda: context.model, build_load_code(context.identity[0]))


def bind_encoding(context: ViewContext, name: str = "encoding") -> Variable:
    encoding = context.encoding
    template = "{}.encode(" + ", ".join(["{}"] * len(encoding.texts))
    template += f", max_tokens={MAX_TOKENS})" if any(encoding.truncated_counts) else ")"
    code = Code(template, bind_model(context), *encoding.texts)
    if encoding.masked_tokens:
        code = Code(
            "{}.mask_tokens({}, {})",
            bind_model(context),
            code,
            [position for position, _ in encoding.masked_tokens],
        )
    return Variable(name, lambda: encoding, code)


def build_run_code(model: Variable | Call, context: ViewContext, encoding: Call | None = None) -> Code:
    interventions = context.interventions.to_nondefault_keywords()
    return Code(
        "{}.run({}" + "".join(f", {name}={{}}" for name in interventions) + ")",
        model,
        encoding or bind_encoding(context),
        *interventions.values(),
    )


def bind_trace(context: ViewContext, layer_count: int | None = None, name: str = "trace") -> Variable:
    """Return the variable for the trace. With `layer_count`, only that many layers are run."""
    return Variable(
        name,
        lambda: context.trace if layer_count is None else context.get_trace(layer_count),
        build_run_code(bind_model(context), context),
    )


def bind_file(name: str, data: ParsedUpload, reader: Callable[..., Any], content: Any) -> Variable:
    """Return the variable for a data file, read with the options that the app used."""
    path = f"components/samples/{data.file.name}" if data.is_bundled else data.file.name
    options: dict[str, Any] = {"encoding": data.file.encoding, "sheet": data.file.sheet}
    options["keep_labels"] = list(data.file.keep_labels)
    if data.columns and not data.is_bundled:
        options["columns"] = Call(bertlab.Columns, **vars(data.columns))
    return Variable(
        name, lambda: content, Call(reader, path, **{key: value for key, value in options.items() if value})
    )
