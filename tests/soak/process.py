"""The broker under test, and what it uses of the machine."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from connections import KINDS


class Usage(NamedTuple):
    memory: int
    descriptors: int
    disk: int


class Broker:
    def __init__(self, binary: Path, folder: Path, first_port: int) -> None:
        self.ports = {kind: first_port + offset for offset, kind in enumerate(KINDS)}
        self.data, self.log = folder / "data", folder / "log"
        self.command = [str(binary), f"--data-dir={self.data}", "--web-mqtt=0", "--web-stomp=0", "--http=0"]
        self.command += [f"--{kind}={port}" for kind, port in self.ports.items()]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=log)
        if not any(line.startswith(b"Ready") for line in self.process.stdout or []):
            raise SystemExit(f"The broker did not start:\n{self.log.read_text()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def usage(self) -> Usage:
        if self.process.poll() is not None:
            raise SystemExit(f"The broker died:\n{self.log.read_text()}")
        proc = Path("/proc", str(self.process.pid))
        resident_kib = int((proc / "status").read_text().split("VmRSS:")[1].split()[0])
        # A file may go while it is counted, which du forgives.
        disk_kib = int(subprocess.run(["du", "-sk", self.data], check=False, capture_output=True).stdout.split()[0])
        return Usage(resident_kib * 1024, len(list((proc / "fd").iterdir())), disk_kib * 1024)
