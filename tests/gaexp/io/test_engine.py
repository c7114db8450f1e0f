import os
import signal
import threading

import pytest

from gaexp.io.engine import pl


def test_sigint_interrupts_blocking_read_after_polars_is_used():
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        pytest.skip("a shell starts background jobs with SIGINT ignored")
    assert pl.read_csv(b"a\n1\n").item() == 1
    reader, writer = os.pipe()
    interrupt = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    unblock = threading.Timer(10, os.write, [writer, b"x"])
    unblock.start()
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        os.read(reader, 1)
    unblock.cancel()
    os.write(writer, b"y")
    assert os.read(reader, 1) == b"y"
    os.close(reader), os.close(writer)
