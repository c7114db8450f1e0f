"""Component declarations (an annotated signature and a docstring), and `Part`, which binds
a component to values of its settings."""

import inspect
import os
import sys
import typing
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType, LazyImportType, SimpleNamespace
from typing import Annotated, Any, ClassVar, Self, TypeAliasType, overload

from gaexp.diagnostics import Span
from gaexp.exceptions import Refusal

type CheckFunction = Callable[..., Iterable[Refusal | str] | Refusal | None]
type PathList = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

REQUIRED = inspect.Parameter.empty
DECLARATION_ATTRIBUTE = "__gaexp_component__"


@dataclass(frozen=True)
class GaxDefault:
    """The default of a setting, as .gax source text."""

    text: str
    when: Mapping[str, str]


def gax(text: str, *, when: Mapping[str, str] | None = None) -> Any:
    """Declare a default as .gax source text, such as ``gax("tournament(size = 3)")``.

    `when` maps the name of another setting to the default that applies if the user sets that one
    to anything but `none`.
    """
    if not isinstance(text, str) or not text.strip():
        raise TypeError('gaexp.gax: `text` must be a non-empty string, as in gaexp.gax("ring")')
    return GaxDefault(text, when or {})


@dataclass(frozen=True, eq=False)
class Setting:
    """A keyword-only parameter of a component."""

    name: str
    parameter_name: str  # the setting `except` is the parameter `except_`
    annotation: Any
    default: Any

    @property
    def help(self) -> str:
        """The last string in the `Annotated` metadata of the annotation."""
        metadata = getattr(resolve_alias(self.annotation), "__metadata__", ())
        return next((item for item in reversed(metadata) if isinstance(item, str)), "")


def resolve_alias(annotation: Any) -> Any:
    """Replace a `type` alias, also a generic one or one inside `Annotated`, by its value."""
    while isinstance(alias := typing.get_origin(annotation) or annotation, TypeAliasType):
        arguments = {parameter: parameter.__default__ for parameter in alias.__type_params__}
        arguments |= zip(alias.__type_params__, typing.get_args(annotation), strict=False)
        annotation = alias.__value__
        if isinstance(annotation, typing.TypeVar):
            annotation = arguments[annotation]
        elif arguments and (parameters := getattr(annotation, "__parameters__", ())):
            annotation = annotation[tuple(map(arguments.get, parameters))]
    if typing.get_origin(annotation) is Annotated:  # nested `Annotated` types are flattened
        return Annotated[resolve_alias(annotation.__origin__), *annotation.__metadata__]
    return annotation


def get_signature(target: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `target`, with undefined names in annotations as `ForwardRef`s.

    In a function, lazily imported names count as undefined too, so that they trigger no import,
    unless a keyword-only parameter needs one.
    """
    with suppress(TypeError):  # an annotation formats a lazily imported name in an f-string
        signature = inspect.signature(_hide_lazy_names(target), annotation_format=Format.FORWARDREF)
        keywords = [p for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY]
        if not any("ForwardRef(" in repr(p.annotation) for p in keywords):
            return signature
    return inspect.signature(target, annotation_format=Format.FORWARDREF)


def _hide_lazy_names(target: Callable[..., Any]) -> Callable[..., Any]:
    """Return a copy of a function whose annotations cannot access unresolved lazy imports."""
    annotate = None if hasattr(target, "__wrapped__") else getattr(target, "__annotate__", None)
    if not inspect.isfunction(target) or not inspect.isfunction(annotate):
        return target
    items = annotate.__globals__.copy().items()
    namespace = {name: item for name, item in items if type(item) is not LazyImportType}
    defaults, closure = target.__defaults__, target.__closure__
    copy = FunctionType(target.__code__, {}, None, defaults, closure, target.__kwdefaults__)
    copy.__annotate__ = FunctionType(annotate.__code__, namespace, closure=annotate.__closure__)
    return copy


def call_with_injection(target: Callable[..., Any], context: Mapping[str, Any]) -> Any:
    """Call `target` with the entries of `context` that match its parameter names."""
    parameters = get_signature(target).parameters
    return target(**{name: value for name, value in context.items() if name in parameters})


@dataclass(frozen=True, eq=False)
class Component:
    """A declared function or class, with the metadata from its signature and docstring."""

    kind: str
    name: str
    target: Callable[..., Any]
    checks: Sequence[CheckFunction] = ()
    is_default: bool = False
    traits: Mapping[str, Any] = field(default_factory=dict)
    stored_names: Mapping[str, str] = field(default_factory=dict)
    """The serialized name of each setting that has been renamed in Python."""
    omit_defaults: Sequence[str] = ()
    """The settings that are serialized only if they differ from their defaults."""
    depends_on: Sequence[str] = ()
    """The paths of files and directories whose content belongs to the keys of its trials."""

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.target) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.doc.split("\n\n")[0].split())

    @cached_property
    def signature(self) -> inspect.Signature:
        return get_signature(self.target)

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(self.signature.parameters.values())

    @cached_property
    def injected_parameters(self) -> tuple[str, ...]:
        """The names of the parameters before the `*`, which the caller passes by keyword."""
        return tuple(p.name for p in self.parameters if p.kind is p.POSITIONAL_OR_KEYWORD)

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """The keyword-only parameters. An unannotated one has the type of its default."""
        keywords = {p.name.rstrip("_"): p for p in self.parameters if p.kind is p.KEYWORD_ONLY}
        # Only these are evaluated, so other annotations may use lazy or TYPE_CHECKING imports.
        annotations = {n: p.annotation for n, p in keywords.items() if p.annotation is not p.empty}
        namespace = getattr(inspect.unwrap(self.target), "__globals__", None)
        namespace = namespace or vars(sys.modules[self.target.__module__])
        hints = typing.get_type_hints(
            SimpleNamespace(__annotations__=annotations), namespace, include_extras=True
        )
        return {
            name: Setting(name, p.name, hints.get(name, type(p.default)), p.default)
            for name, p in keywords.items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return get_declared_component, (self.target,)


_components: dict[object, Component] = {}


def get_declared_component(target: object) -> Component | None:
    """Return the component that `target` was declared as. Subclasses do not inherit it."""
    declaration = getattr(target, "__dict__", {}).get(DECLARATION_ATTRIBUTE)
    if not isinstance(declaration, dict) or not callable(target):
        return None
    # The attribute holds a dict and not the `Component`, so that pickles contain no cycle.
    if target not in _components:
        _components[target] = Component(target=target, **declaration)
    return _components[target]


def component[Target: Callable[..., Any]](
    kind: str,
    *,
    name: str | None = None,
    check: CheckFunction | Sequence[CheckFunction] = (),
    default: bool = False,
    stored_names: Mapping[str, str] | None = None,
    omit_defaults: Sequence[str] = (),
    depends_on: PathList = (),
    **traits: Any,
) -> Callable[[Target], Target]:
    """Declare a function or class as a component of `kind`, and return it unchanged.

    Keyword-only parameters are its settings. The others are injected by name, so it lists only
    those that it uses. `check` runs before any training, and yields a `Refusal` for each error and
    a string for each note. `default` makes it the component that a bare ``{...}`` configures.
    `stored_names` maps a renamed setting to its name in saved models. `omit_defaults` lists
    settings added after a release: while they have their defaults, they do not change the hash
    that identifies stored runs. `depends_on` is as for `function`. The kind defines `traits`.
    """
    if not isinstance(kind, str):
        raise TypeError('`kind` must be a string, as in @gaexp.component("mutation")')

    paths = [depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on
    if not isinstance(paths, Iterable):
        raise TypeError('`depends_on` must be a list of paths, as in depends_on=["rain.csv"]')
    declared_paths = tuple(map(os.fsdecode, paths))

    def attach_declaration(target: Target) -> Target:
        if not callable(target):
            raise TypeError("@gaexp.component must decorate a function or a class")
        declaration = {
            "kind": kind,
            "name": name or getattr(target, "__name__", "").rstrip("_"),
            "checks": (check,) if callable(check) else tuple(check),
            "is_default": default,
            "traits": traits,
            "stored_names": stored_names or {},
            "omit_defaults": tuple(omit_defaults),
            "depends_on": declared_paths,
        }
        setattr(target, DECLARATION_ATTRIBUTE, declaration)
        _components.pop(target, None)  # a notebook may redeclare the same function
        return target

    return attach_declaration


@overload
def function[Target: Callable[..., Any]](target: Target, /) -> Target: ...
@overload
def function[Target: Callable[..., Any]](
    *, noisy: bool = False, timeout: float | None = None, depends_on: PathList = ()
) -> Callable[[Target], Target]: ...
def function(
    target: Any = None,
    /,
    *,
    noisy: bool = False,
    timeout: float | None = None,
    depends_on: PathList = (),
) -> Any:
    """Declare an elementwise function for formulas. It is called once per candidate or row.

    A `noisy` function is stochastic, so surviving candidates are re-evaluated. Trials are
    recomputed when a file that the function opens changes. `depends_on` adds the files and
    directories that a subprocess or a C library reads, relative to the function's own file or to
    the working directory. In a problem, a call that exceeds `timeout` seconds is killed with its
    child processes, and its candidate ranks last.
    """
    if timeout is not None and not is_valid_timeout(timeout):
        raise TypeError(f"`timeout` must be a positive number of seconds, not {timeout!r}")
    decorator = component(
        "function", one_at_a_time=True, noisy=noisy, timeout=timeout, depends_on=depends_on
    )
    return decorator if target is None else decorator(target)


def is_valid_timeout(seconds: object) -> bool:
    return isinstance(seconds, int | float) and not isinstance(seconds, bool) and seconds > 0


@dataclass(frozen=True)
class PartOrigin:
    """The spans of a part and its explicit settings in the spec, and whether any is invalid."""

    span: Span | None = None
    setting_spans: Mapping[str, Span] = field(default_factory=dict)
    has_errors: bool = False


class Part[Output = Any]:
    """A configured component. Call it with the injected arguments that its kind `supplies`.

    Each kind is a subclass. A setting that is annotated with one accepts components of that kind.
    """

    kind: ClassVar[str]
    """The name that `@component` takes."""
    supplies: ClassVar[Mapping[str, str] | None] = None
    """The injectable parameters, with descriptions. None disables validation of their names."""
    traits: ClassVar[Mapping[str, Any]] = frozendict()
    """The tags that a declaration may set, with their defaults."""
    trait_words: ClassVar[Mapping[str, Sequence[str]]] = frozendict()
    """The allowed values of each trait that is a string or a tuple of strings."""
    methods: ClassVar[Sequence[str]] = ()
    """The methods of the returned object. It must implement all of them or none."""
    is_shared: ClassVar[bool] = False
    """Whether a top-level setting of this name applies to every trainer on a dataset."""
    is_spec_visible: ClassVar[bool] = True
    """Whether specs can name its components. If not, settings may be any serializable values."""

    def __init__(
        self, component: Component, settings: Mapping[str, Any], origin: PartOrigin | None = None
    ) -> None:
        self.component = component
        self.settings = dict(settings)
        self.origin = origin or PartOrigin()
        self.tags: Mapping[str, Any] = {**self.traits, **component.traits}
        """The component's traits over the kind's defaults. A kind types them with a TypedDict."""
        self.keyword_arguments = {
            component.settings[name].parameter_name: value for name, value in settings.items()
        }

    @classmethod
    def of(cls, target: Callable[..., Any], /, **settings: Any) -> Self:
        """Create a part from the declared function or class `target` and its `settings`."""
        component = get_declared_component(target)
        if component is None or component.kind != cls.kind:
            raise TypeError(f'declare {target.__name__} with @gaexp.component("{cls.kind}")')
        defaults = {
            n: s.default for n, s in component.settings.items() if s.default is not REQUIRED
        }
        return cls(component, defaults | settings)

    @property
    def name(self) -> str:
        return self.component.name

    def replace(self, **settings: Any) -> Self:
        return type(self)(self.component, self.settings | settings, self.origin)

    def get_span(self, setting: str | None = None) -> Span | None:
        """Return the span of `setting` if the spec sets it, or else the span of the part."""
        return self.origin.setting_spans.get(setting or "", self.origin.span)

    def attach_span(self, error: Refusal) -> Refusal:
        """Resolve `error.at` from a setting name, or None, to a span."""
        if not isinstance(error.at, Span):
            error.at = self.get_span(error.at)
        return error

    def __call__(self, **context: Any) -> Output:
        arguments = self.keyword_arguments.copy()
        for name in self.component.injected_parameters:  # a hot path: GA operators run through it
            if name in context:
                arguments[name] = context[name]
        try:
            output: Output = self.component.target(**arguments)
        except Refusal as error:
            raise self.attach_span(error) from None
        return output

    def __getitem__(self, setting: str) -> Any:
        return self.settings[setting]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Part)
            and self.component is other.component
            and self.settings == other.settings
        )

    def __hash__(self) -> int:
        return hash(self.component)

    def __str__(self) -> str:
        """Return .gax source text with the explicit settings."""
        explicit_names = [name for name in self.settings if name in self.origin.setting_spans]
        arguments = ", ".join(f"{name} = {format_gax(self[name])}" for name in explicit_names)
        return f"{self.name}({arguments})" if arguments else self.name

    def __repr__(self) -> str:
        return f"<{self.kind} {self}>"


def format_gax(value: object) -> str:
    """Format the value of a setting as .gax source text."""
    match value:
        case bool() | None:
            return str(value).lower()
        case str():
            return f'"{value.replace('"', '\\"')}"'
        case list() | tuple():
            return f"[{', '.join(map(format_gax, value))}]"
        case dict() | frozendict():
            entries = ", ".join(f"{key} = {format_gax(item)}" for key, item in value.items())
            return f"{{ {entries} }}"
    return str(value)
