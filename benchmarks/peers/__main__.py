"""The peer's side of `start_peer`: reads a `prepare` function and then seeds from stdin."""

import os
import pickle
import sys
from contextlib import suppress


def main() -> None:
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(
        sys.stderr.fileno(), sys.stdout.fileno()
    )  # a library's output must not corrupt a pickle
    try:
        run = pickle.load(sys.stdin.buffer)()
    except (ImportError, OSError) as error:
        pickle.dump(error, responses)
        return
    pickle.dump(None, responses)
    with suppress(EOFError):
        while True:
            pickle.dump(run(pickle.load(sys.stdin.buffer)), responses)


if __name__ == "__main__":
    main()
