"""Input size limits, which are checked before any computation, and the default step timeout."""

from gaexp.diagnostics import Span
from gaexp.exceptions import Refusal
from gaexp.utils.memory import find_memory_limit, format_bytes

MAX_SPEC_BYTES = 1_000_000
MAX_SPEC_TOKENS = 50_000  # parsing costs time for each token, however short it is
MAX_NESTING_DEPTH = 100
MAX_RANGE_LENGTH = 10_000
MAX_TRIALS = 100_000
MAX_CATEGORY_LEVELS = 1_000
MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this one
MAX_VALUES_PER_DEFINITION = 100_000  # each nested `let` can double the size of a value
MAX_VALUES_PER_SPEC = 20_000_000  # each sweep point expands its definition again
MAX_MAGNITUDE = 1e150  # of an input or target, so that sums of squares do not overflow
MEMORY_CHECK_MIN_BYTES = 10**8  # below this, querying the system costs more than the computation
DEFAULT_STEP_TIMEOUT_SECONDS = 3600.0


def require_memory(
    byte_count: float, description: str, hint: str, *, at: Span | str | None = None
) -> None:
    """Raise `Refusal` if the estimated `byte_count` exceeds what this process may allocate."""
    if byte_count < MEMORY_CHECK_MIN_BYTES:
        return
    if byte_count > (limit := find_memory_limit()).byte_count:
        message = f"{description} would need about {format_bytes(byte_count)} of memory"
        raise Refusal(f"{message}, and {limit}", hint, at=at, code="out-of-memory")
