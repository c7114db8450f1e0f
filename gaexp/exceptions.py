"""gaexp's exceptions, and a collector that reports several errors in one `SpecError`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from gaexp.diagnostics import Diagnostic, Span

MAX_ERRORS = 100


class SpecError(Exception):
    """Errors in a spec, its data or a command. Front ends print them without a traceback."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Refusal(SpecError):
    """A single validation error. `at` is its span, or the name of the invalid setting."""

    def __init__(
        self, message: str, hint: str = "", *, at: Span | str | None = None, code: str = ""
    ) -> None:
        Exception.__init__(self, message, hint)
        self.message, self.hint, self.at, self.code = message, hint, at, code

    @property
    def diagnostics(self) -> list[Diagnostic]:  # type: ignore[override]
        span = self.at if isinstance(self.at, Span) else None
        return [Diagnostic(self.message, span, self.hint, code=self.code)]


class BudgetExhaustedError(BaseException):
    """More evaluations were requested than remain in the budget.

    It must unwind an optimizer's loop, so `except Exception` does not catch it.
    """


class DivergenceError(Exception):
    """Training produced non-finite values. The message gives the step and a suggested fix."""


class DiagnosticCollector:
    """Collects independent diagnostics, without duplicates, to report them together."""

    def __init__(self) -> None:
        self._diagnostics: dict[Diagnostic, None] = {}
        self._error_count = 0

    def add(self, *diagnostics: Diagnostic) -> None:
        """Raise `SpecError` beyond `MAX_ERRORS`, which ends every loop that collects errors."""
        for diagnostic in diagnostics:
            if self.is_full or diagnostic in self._diagnostics:
                continue
            self._error_count += diagnostic.severity == "error"
            if self._error_count > MAX_ERRORS:
                message = f"the check stops here, after {MAX_ERRORS} errors"
                span, hint = diagnostic.span, "Fix those first."
                diagnostic = Diagnostic(message, span, hint, code="limit-exceeded")
            self._diagnostics[diagnostic] = None
        if self.is_full:
            self.raise_errors()

    def add_error(self, message: str, span: Span | None, hint: str = "", *, code: str = "") -> None:
        self.add(Diagnostic(message, span, hint, code=code))

    def add_warning(
        self, message: str, span: Span | None, hint: str = "", *, code: str = ""
    ) -> None:
        self.add(Diagnostic(message, span, hint, "warning", code=code))

    def add_exception(self, error: SpecError, span: Span | None = None) -> None:
        """Add the diagnostics of `error`. `span` is the default for those that have none."""
        self.add(*(replace(item, span=item.span or span) for item in error.diagnostics))

    @contextmanager
    def collect_errors(self, span: Span | None = None) -> Iterator[None]:
        """Catch a `SpecError` in the block and pass it to `add_exception`."""
        try:
            yield
        except SpecError as error:
            self.add_exception(error, span)

    @property
    def count(self) -> int:
        return len(self._diagnostics)

    @property
    def is_full(self) -> bool:
        return self._error_count > MAX_ERRORS

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Sorted by file name and offset."""
        return sorted(
            self._diagnostics,
            key=lambda item: (item.span.source.name, item.span.start) if item.span else ("", 0),
        )

    @property
    def has_errors(self) -> bool:
        return self._error_count > 0

    def raise_errors(self) -> None:
        if self.has_errors:
            raise SpecError(self.diagnostics)
