"""One stock client for each protocol, behind the few operations that the soak needs."""

import queue
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import paho.mqtt.client as mqtt
import pika
import stomp
from paho.mqtt.enums import CallbackAPIVersion

HOST = "127.0.0.1"
PATIENCE = 30.0
PREFETCH = 50


class Connection(Protocol):
    """Each is opened with a port, a name, and whether its subscription outlives it. Any call may raise."""

    def publish(self, body: bytes) -> None:
        """Returns once the broker has acknowledged the message."""

    def subscribe(self) -> None: ...

    def receive(self, take: Callable[[bytes], None]) -> None:
        """Waits briefly for a message, and acknowledges it after `take`."""

    def close(self) -> None: ...


class Amqp:
    def __init__(self, port: int, name: str, durable: bool) -> None:
        self.name, self.durable = name, durable
        self.connection: Any = pika.BlockingConnection(pika.ConnectionParameters(HOST, port))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def publish(self, body: bytes) -> None:
        self.channel.basic_publish("amq.topic", "soak.amqp", body, pika.BasicProperties(delivery_mode=2))

    def subscribe(self) -> None:
        self.channel.queue_declare(self.name, durable=self.durable, exclusive=not self.durable)
        self.channel.queue_bind(self.name, "amq.topic", "soak.*")
        self.channel.basic_qos(prefetch_count=PREFETCH)
        self.deliveries = self.channel.consume(self.name, inactivity_timeout=0.2)

    def receive(self, take: Callable[[bytes], None]) -> None:
        delivery, _, body = next(self.deliveries)
        if delivery and delivery.delivery_tag and body:
            take(body)
            self.channel.basic_ack(delivery.delivery_tag)

    def close(self) -> None:
        self.connection.close()


class Mqtt:
    def __init__(self, port: int, name: str, durable: bool) -> None:
        self.client = mqtt.Client(CallbackAPIVersion.VERSION2, name, clean_session=not durable, manual_ack=True)
        self.arrived: deque[mqtt.MQTTMessage] = deque()
        self.grants: list[Any] = []
        self.client.on_message = lambda _client, _data, message: self.arrived.append(message)
        self.client.on_subscribe = lambda _client, _data, _id, codes, _properties: self.grants.extend(codes)
        self.client.connect(HOST, port)
        self.run_until(self.client.is_connected)

    def step(self) -> None:
        if self.client.loop(0.2) != mqtt.MQTT_ERR_SUCCESS:
            raise ConnectionError("the MQTT connection is lost")

    def run_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError
            self.step()

    def publish(self, body: bytes) -> None:
        self.run_until(self.client.publish("soak/mqtt", body, qos=1).is_published)

    def subscribe(self) -> None:
        self.client.subscribe("soak/+", qos=1)
        self.run_until(lambda: self.grants)

    def receive(self, take: Callable[[bytes], None]) -> None:
        if not self.arrived:
            self.step()
        if self.arrived:
            message = self.arrived.popleft()
            take(bytes(message.payload))
            self.client.ack(message.mid, message.qos)

    def close(self) -> None:
        self.client.disconnect()


class Stomp:
    def __init__(self, port: int, name: str, durable: bool) -> None:
        self.name, self.durable = name, durable
        self.arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        listener = stomp.ConnectionListener()
        listener.on_message = self.arrived.put
        listener.on_connected = listener.on_receipt = lambda _frame: self.answers.put(True)
        listener.on_disconnected = lambda: self.answers.put(False)
        self.connection = stomp.Connection12([(HOST, port)], auto_decode=False, reconnect_attempts_max=1)
        self.connection.set_listener("soak", listener)
        self.connection.connect()
        self.await_answer()

    def await_answer(self) -> None:
        if not self.answers.get(timeout=PATIENCE):
            raise ConnectionError("the STOMP connection is lost")

    def publish(self, body: bytes) -> None:
        self.connection.send("/topic/soak.stomp", body, headers={"persistent": "true", "receipt": "sent"})
        self.await_answer()

    def subscribe(self) -> None:
        headers = {"prefetch-count": str(PREFETCH), "receipt": "subscribed"}
        if self.durable:
            headers |= {"durable": "true", "auto-delete": "false"}
        self.connection.subscribe("/topic/soak.*", self.name, ack="client-individual", headers=headers)
        self.await_answer()

    def receive(self, take: Callable[[bytes], None]) -> None:
        try:
            frame = self.arrived.get(timeout=0.2)
        except queue.Empty:
            if not self.connection.is_connected():
                raise ConnectionError("the STOMP connection is lost") from None
            return
        take(frame.body)
        self.connection.ack(frame.headers["ack"])

    def close(self) -> None:
        self.connection.disconnect()


KINDS: dict[str, Callable[[int, str, bool], Connection]] = {"amqp": Amqp, "mqtt": Mqtt, "stomp": Stomp}
