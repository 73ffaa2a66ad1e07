"""A cluster whose clock a test can put forward."""

import os
import struct
import subprocess
from datetime import timedelta
from pathlib import Path
from unittest import mock

from cluster import Cluster


class ShiftedCluster(Cluster):
    shift = timedelta()

    def start(self) -> None:
        library = self.home / "shifted_clock.so"
        clock = self.home / "clock"
        if not library.exists():
            source = Path(__file__).with_suffix(".c")
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
            clock.write_bytes(bytes(8))
            library.chmod(0o755)
            clock.chmod(0o644)
        with mock.patch.dict(os.environ, LD_PRELOAD=str(library), CLOCK_SHIFT_FILE=str(clock)):
            super().start()

    def pass_time(self, duration: timedelta) -> None:
        self.shift += duration
        with (self.home / "clock").open("r+b") as clock:
            clock.write(struct.pack("q", int(self.shift.total_seconds())))
