import errno
import fcntl
import os
import subprocess
import sys

import pytest

import gaexp
from gaexp.store import locking

KILLED_OWNER = """
import errno, fcntl, os, pathlib, sys
from gaexp.store.locking import acquire_lock
def raise_error(*arguments):
    raise OSError(errno.ENOLCK, "flock failed")
fcntl.flock = raise_error
with acquire_lock(pathlib.Path(sys.argv[1])):
    os._exit(0)
"""


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def failing_flock(request, monkeypatch):
    def raise_error(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", raise_error)


@pytest.mark.filterwarnings("error")
def test_lock_is_exclusive_without_flock(failing_flock, tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 0.01)
    (tmp_path / locking.LOCK_FILE).touch()  # from a run on a host with flock
    with locking.acquire_lock(tmp_path):
        assert str(os.getpid()) in locking.get_lock_owner(tmp_path)
        with pytest.raises(gaexp.Refusal) as raised, locking.acquire_lock(tmp_path):
            pass
    assert raised.value.code == "store-locked"
    assert locking.get_lock_owner(tmp_path) is None


def test_soft_lock_of_killed_process_is_taken_over(failing_flock, tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_OWNER, tmp_path], check=True)
    assert (tmp_path / locking.SOFT_LOCK_FILE).exists()
    with locking.acquire_lock(tmp_path):
        assert str(os.getpid()) in locking.get_lock_owner(tmp_path)


def test_full_disk_is_reported_and_releases_lock(tmp_path):
    (tmp_path / locking.OWNER_FILE).symlink_to("/dev/full")
    with pytest.raises(gaexp.Refusal) as raised, locking.acquire_lock(tmp_path):
        pass
    assert (raised.value.code, raised.value.hint[:15]) == ("unwritable-file", "Free some space")
    (tmp_path / locking.OWNER_FILE).unlink()
    with locking.acquire_lock(tmp_path):
        assert locking.get_lock_owner(tmp_path)
