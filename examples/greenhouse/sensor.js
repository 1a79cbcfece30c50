// A device, over MQTT. It reports its greenhouse's air, and opens or closes the vent when it is told to.

import mqtt from "mqtt";

const READINGS_PER_SECOND = 4;
/** One reading in this many is broken, to give the worker something to give up on. */
const BROKEN_EVERY = 150;

/**
 * @param {string} url
 * @param {string} house
 */
export async function startSensor(url, house) {
  const topic = `greenhouse/${house}`;
  const client = await mqtt.connectAsync(url, {
    protocolVersion: 5,
    clientId: `sensor-${house}`,
    // The session outlives the connection, so a command waits for a device that is out of reach.
    clean: false,
    properties: { sessionExpiryInterval: 3600 },
    will: { topic: `${topic}/status`, payload: Buffer.from("offline"), qos: 1, retain: true },
  });
  client.on("error", (error) => console.error(`${house}: ${error.message}`));

  let vent = "closed";
  const reportVent = () => client.publish(`${topic}/vent`, vent, { qos: 1, retain: true });
  client.on("message", (_topic, command) => {
    vent = command.toString() === "open" ? "open" : "closed";
    reportVent();
  });
  await client.subscribeAsync(`${topic}/command`, { qos: 1 });
  await client.publishAsync(`${topic}/status`, "online", { qos: 1, retain: true });
  reportVent();

  let [celsius, count] = [20 + Math.random() * 6, 0];
  setInterval(() => {
    celsius += ((vent === "open" ? 18 : 31) - celsius) / 200 + (Math.random() - 0.5) / 5;
    const isBroken = count++ % BROKEN_EVERY === 0;
    const reading = { house, celsius: isBroken ? null : +celsius.toFixed(1), humidity: Math.round(115 - celsius * 2) };
    const properties = { contentType: "application/json" };
    client.publish(`${topic}/reading`, JSON.stringify(reading), { qos: 1, properties });
  }, 1000 / READINGS_PER_SECOND);
}
