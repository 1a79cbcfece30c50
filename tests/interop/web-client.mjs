// Runs MQTT.js or stompjs for the tests. Each line of input is a call, as JSON, and gets a line of output.

import { randomUUID } from "node:crypto";
import { EventEmitter, on } from "node:events";
import { createInterface } from "node:readline";
import { Client } from "@stomp/stompjs";
import mqtt from "mqtt";
import WebSocket from "ws";

async function connectMqtt(url, deliver) {
  const client = await mqtt.connectAsync(url, { protocolVersion: 5, reconnectPeriod: 0 });
  client.on("message", (topic, body) => deliver(topic.replaceAll("/", "."), body));
  return {
    subscribe: (prefix) => client.subscribeAsync(`${prefix}/#`, { qos: 1 }),
    publish: (key, body) => client.publishAsync(key.replaceAll(".", "/"), body, { qos: 1 }),
    close: () => client.endAsync(),
  };
}

async function connectStomp(url, deliver) {
  const client = new Client({
    webSocketFactory: () => new WebSocket(url, client.stompVersions.protocolVersions()),
    reconnectDelay: 0,
  });
  await new Promise((onConnect, onStompError) => {
    client.configure({ onConnect, onStompError });
    client.activate();
  });
  const withReceipt = (send) =>
    new Promise((resolve) => {
      const receipt = randomUUID();
      client.watchForReceipt(receipt, resolve);
      send({ receipt });
    });
  const onMessage = ({ headers, binaryBody }) => deliver(headers.destination.replace("/topic/", ""), binaryBody);
  return {
    subscribe: (prefix) => withReceipt((headers) => client.subscribe(`/topic/${prefix}.#`, onMessage, headers)),
    publish: (key, binaryBody) =>
      withReceipt((headers) => client.publish({ destination: `/topic/${key}`, binaryBody, headers })),
    close: () => client.deactivate(),
  };
}

const [listener, url] = process.argv.slice(2);
const inbox = new EventEmitter();
const messages = on(inbox, "message");
const connect = { "web-mqtt": connectMqtt, "web-stomp": connectStomp }[listener];
const client = await connect(url, (key, body) => inbox.emit("message", key, Buffer.from(body).toString("base64")));

for await (const line of createInterface({ input: process.stdin })) {
  const [call, key, body = ""] = JSON.parse(line);
  if (call === "receive") {
    console.log(JSON.stringify((await messages.next()).value));
  } else {
    await client[call](key, Buffer.from(body, "base64"));
    console.log("null");
  }
}
await client.close();
