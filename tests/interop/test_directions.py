"""What any stock client publishes, every stock client receives."""

from contextlib import ExitStack, closing

import pytest

from clients import CLIENTS

BODIES = {
    "text": "21,5 °C".encode(),
    "empty": b"",
    "binary": bytes(range(256)),
    "large": bytes(range(251)) * 1200,
}


@pytest.mark.parametrize("sender", CLIENTS)
def test_every_client_receives_from(sender, ports):
    messages = [(f"{sender}.sensor.{name}", body) for name, body in BODIES.items()]
    with ExitStack() as stack:
        receivers = {name: stack.enter_context(closing(connect(ports))) for name, connect in CLIENTS.items()}
        for receiver in receivers.values():
            receiver.subscribe(sender)

        with closing(CLIENTS[sender](ports)) as publisher:
            for key, body in messages:
                publisher.publish(key, body)

        for name, receiver in receivers.items():
            for message in messages:
                assert receiver.receive() == message, name
