"""Small disks that can fill up. Mounting one needs root."""

import subprocess
import threading
from contextlib import contextmanager, suppress


@contextmanager
def own_disk(folder):
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "soak", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def kept_full(disk):
    """Whatever room the parties make in the meantime is taken too."""
    stop = threading.Event()

    def fill():
        with suppress(OSError):
            while filler.write(bytes(2**20)):
                pass

    def keep_filling():
        while not stop.wait(0.05):
            fill()

    with (disk / "filler").open("wb", buffering=0) as filler:
        fill()
        (thread := threading.Thread(target=keep_filling)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
    (disk / "filler").unlink()
