"""Starts one broker for all the tests."""

import os
import subprocess

import pytest

LISTENERS = ["amqp", "mqtt", "stomp", "web-mqtt", "web-stomp", "http"]


@pytest.fixture(scope="session")
def ports(tmp_path_factory):
    """Each listener's port, by name."""
    command = [os.environ["TRIVIUM"], f"--data-dir={tmp_path_factory.mktemp('data')}"]
    command += [f"--{name}=127.0.0.1:0" for name in LISTENERS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
        try:
            yield read_ports(broker.stdout)
        finally:
            broker.terminate()
        assert broker.wait() == 0


def read_ports(lines):
    ports = {}
    for line in lines:
        if line.startswith("Ready"):
            return ports
        name, address = line.split(maxsplit=1)
        if name in LISTENERS:
            ports[name] = int(address.rpartition(":")[2])
    raise AssertionError("the broker did not start")
