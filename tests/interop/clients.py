"""Each stock client behind one interface. A key is dotted, and each client spells it in its protocol's way."""

import base64
import json
import queue
import subprocess
import threading
from functools import partial
from pathlib import Path

import paho.mqtt.client as paho
import pika
import stomp

HOST = "127.0.0.1"
PATIENCE = 30


class Pika:
    def __init__(self, ports):
        self.connection = pika.BlockingConnection(pika.ConnectionParameters(HOST, ports["amqp"]))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def subscribe(self, prefix):
        self.queue = self.channel.queue_declare("", exclusive=True).method.queue
        self.channel.queue_bind(self.queue, "amq.topic", f"{prefix}.#")

    def publish(self, key, body):
        self.channel.basic_publish("amq.topic", key, body)

    def receive(self):
        method, _, body = next(self.channel.consume(self.queue, inactivity_timeout=PATIENCE))
        self.channel.basic_ack(method.delivery_tag)
        return method.routing_key, body

    def close(self):
        self.connection.close()


class Paho:
    def __init__(self, ports, protocol, transport="tcp"):
        self.messages, self.answers = queue.Queue(), queue.Queue()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=protocol, transport=transport)
        self.client.on_connect = lambda _client, _data, _flags, reason, _properties: self.answers.put(reason)
        self.client.on_subscribe = lambda _client, _data, _id, reasons, _properties: self.answers.put(reasons[0])
        self.client.on_message = lambda _client, _data, message: self.messages.put(message)
        self.client.connect(HOST, ports["mqtt" if transport == "tcp" else "web-mqtt"])
        self.client.loop_start()
        assert self.answers.get(timeout=PATIENCE) == "Success"

    def subscribe(self, prefix):
        self.client.subscribe(f"{prefix}/#", qos=1)
        assert self.answers.get(timeout=PATIENCE) == "Granted QoS 1"

    def publish(self, key, body):
        publish = self.client.publish(key.replace(".", "/"), body, qos=1)
        publish.wait_for_publish(PATIENCE)
        assert publish.is_published()

    def receive(self):
        message = self.messages.get(timeout=PATIENCE)
        return message.topic.replace("/", "."), message.payload

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class StompPy(stomp.ConnectionListener):
    def __init__(self, ports):
        self.messages, self.receipts = queue.Queue(), queue.Queue()
        self.on_message, self.on_receipt = self.messages.put, self.receipts.put
        self.connection = stomp.Connection12([(HOST, ports["stomp"])], auto_decode=False)
        self.connection.set_listener("test", self)
        self.connection.connect("guest", "guest", wait=True)

    def subscribe(self, prefix):
        self.connection.subscribe(f"/topic/{prefix}.#", id="1", ack="client-individual", receipt="subscribed")
        self.receipts.get(timeout=PATIENCE)

    def publish(self, key, body):
        self.connection.send(f"/topic/{key}", body, receipt="sent")
        self.receipts.get(timeout=PATIENCE)

    def receive(self):
        frame = self.messages.get(timeout=PATIENCE)
        self.connection.ack(frame.headers["ack"])
        return frame.headers["destination"].removeprefix("/topic/"), frame.body

    def close(self):
        self.connection.disconnect()


class JavaScript:
    """Calls web-client.mjs, which runs a browser's library over WebSocket."""

    def __init__(self, ports, listener):
        command = ["node", Path(__file__).with_name("web-client.mjs"), listener, f"ws://{HOST}:{ports[listener]}/ws"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(self, *request):
        watchdog = threading.Timer(PATIENCE, self.process.kill)
        watchdog.start()
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        watchdog.cancel()
        return json.loads(answer)

    def subscribe(self, prefix):
        self.call("subscribe", prefix)

    def publish(self, key, body):
        self.call("publish", key, base64.b64encode(body).decode())

    def receive(self):
        key, body = self.call("receive")
        return key, base64.b64decode(body)

    def close(self):
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0


CLIENTS = {
    "pika": Pika,
    "paho3": partial(Paho, protocol=paho.MQTTv311),
    "paho5": partial(Paho, protocol=paho.MQTTv5),
    "paho5-websocket": partial(Paho, protocol=paho.MQTTv5, transport="websockets"),
    "stomppy": StompPy,
    "mqttjs": partial(JavaScript, listener="web-mqtt"),
    "stompjs": partial(JavaScript, listener="web-stomp"),
}
