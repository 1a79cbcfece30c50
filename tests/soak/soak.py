"""Runs mixed protocols at a fixed rate, with churn and slow consumers, and kills the broker in the first third.

Every acknowledged message must reach a durable subscriber on each protocol, and the memory, descriptors and disk of the
broker's last life must be flat.
"""

import argparse
import hashlib
import itertools
import logging
import random
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from connections import KINDS, Connection
from process import Broker, Usage

MIB = 1 << 20
# What counts as flat. The disk holds the segment that is being written, and one that waits for compaction.
SLACK = Usage(memory=4 * MIB, descriptors=8, disk=32 * MIB)
SECONDS_TO_DRAIN = 120


def body_of(number: int) -> bytes:
    size = 100_000 if number % 100 == 0 else number % 2000
    return number.to_bytes(8, "big") + hashlib.shake_128(str(number).encode()).digest(size)


class Traffic:
    def __init__(self, ports: dict[str, int], rate: float) -> None:
        self.ports, self.interval = ports, len(KINDS) / rate
        self.numbers = itertools.count()
        self.acknowledged: set[int] = set()
        self.received: dict[str, set[int]] = {kind: set() for kind in KINDS}
        self.events: Counter[str] = Counter()
        self.is_flowing = True

    def start(self) -> list[threading.Thread]:
        """Returns the threads that end once the flow does."""
        for kind, connect in KINDS.items():
            with closing(connect(self.ports[kind], f"{kind}-consume", True)) as connection:
                connection.subscribe()
            self.repeat(kind, self.consume, durable=True)
        return [self.repeat(kind, work, durable=False) for kind in KINDS for work in (self.publish, self.visit)]

    def repeat(self, kind: str, work: Callable[[str, Connection], None], durable: bool) -> threading.Thread:
        def again_and_again() -> None:
            while durable or self.is_flowing:
                name = f"{kind}-{work.__name__}" + ("" if durable else f"-{random.getrandbits(64)}")
                try:
                    with closing(KINDS[kind](self.ports[kind], name, durable)) as connection:
                        self.events["connections"] += 1
                        work(kind, connection)
                except Exception:  # noqa: BLE001 (each client fails in its own ways when the broker is killed)
                    self.events["connections that failed"] += 1
                    time.sleep(0.2)

        thread = threading.Thread(target=again_and_again, daemon=True)
        thread.start()
        return thread

    def publish(self, _kind: str, connection: Connection) -> None:
        started = time.monotonic()
        for turn in range(random.randrange(500)):
            time.sleep(max(0.0, started + turn * self.interval - time.monotonic()))
            number = next(self.numbers)
            connection.publish(body_of(number))
            self.acknowledged.add(number)

    def consume(self, kind: str, connection: Connection) -> None:
        def take(body: bytes) -> None:
            number = int.from_bytes(body[:8], "big")
            self.events["corrupt"] += body != body_of(number)
            self.events["delivered again"] += number in self.received[kind]
            self.received[kind].add(number)

        connection.subscribe()
        if self.is_flowing and random.random() < 0.3:
            time.sleep(random.uniform(5, 20))
        for _ in range(random.randrange(3000)):
            connection.receive(take)

    def visit(self, _kind: str, connection: Connection) -> None:
        """Makes a queue and a subscription that end with the connection, and leaves messages in them."""
        connection.subscribe()
        for _ in range(random.randrange(5)):
            connection.receive(lambda _body: None)
        time.sleep(random.uniform(0, 1))

    def missing(self) -> dict[str, int]:
        return {kind: len(self.acknowledged - received) for kind, received in self.received.items()}


def watch(broker: Broker, seconds: float) -> list[Usage]:
    end, samples = time.monotonic() + seconds, []
    while time.monotonic() < end:
        time.sleep(1)
        samples.append(broker.usage())
    return samples


def growth(samples: list[Usage]) -> list[str]:
    """Compares the last quarter with the second, since the first is for warming up."""
    quarter, faults = len(samples) // 4, []
    for name, values, slack in zip(Usage._fields, zip(*samples, strict=True), SLACK, strict=True):
        medians = [statistics.median_low(values[part * quarter :][:quarter]) for part in range(4)]
        print(f"{name}: medians by quarter {medians}, peak {max(values)}")
        if medians[3] > medians[1] + slack:
            faults.append(f"{name} grew")
    return faults


def soak(broker: Broker, seconds: float, rate: float) -> list[str]:
    traffic = Traffic(broker.ports, rate)
    threads = traffic.start()
    calm_from = time.monotonic() + seconds / 3
    while time.monotonic() < calm_from:
        watch(broker, min(random.uniform(1, 40), calm_from - time.monotonic()))
        broker.kill()
        broker.start()
        traffic.events["kills"] += 1
    watch(broker, min(30, seconds / 6))
    failures = traffic.events["connections that failed"]
    faults = growth(watch(broker, calm_from + seconds * 2 / 3 - time.monotonic()))
    if traffic.events["connections that failed"] > failures:
        faults.append("connections failed while the broker ran")

    traffic.is_flowing = False
    for thread in threads:
        thread.join()
    deadline = time.monotonic() + SECONDS_TO_DRAIN
    while any(traffic.missing().values()) and time.monotonic() < deadline:
        time.sleep(1)
    print(f"acknowledged: {len(traffic.acknowledged)}, missing: {traffic.missing()}, {dict(traffic.events)}")
    if not traffic.acknowledged or any(traffic.missing().values()) or traffic.events["corrupt"]:
        faults.append("messages are not accounted for")
    return faults + [line for line in broker.log.read_text().splitlines() if "ERROR" in line or "panicked" in line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=60, help="messages published each second")
    parser.add_argument("--port", type=int, default=25672, help="the first of three")
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(options.binary.resolve(), Path(folder), options.port)
        try:
            faults = soak(broker, options.minutes * 60, options.rate)
        finally:
            broker.kill()
    if faults:
        raise SystemExit("\n".join(faults))
    print("passed")


if __name__ == "__main__":
    main()
