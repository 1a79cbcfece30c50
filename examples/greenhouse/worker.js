// A service, over AMQP. It takes readings from a work queue, and publishes what they mean.

import amqp from "amqplib";

/** @param {string} url */
export async function startWorker(url) {
  const connection = await amqp.connect(url, { clientProperties: { connection_name: "climate-worker" } });
  connection.on("error", (error) => console.error(`worker: ${error.message}`));
  const channel = await connection.createChannel();

  await channel.assertExchange("climate", "topic");
  await channel.assertQueue("readings.failed", { maxLength: 1000 });
  await channel.assertQueue("readings", {
    // A reading that comes back is tried again after 0.25, 0.5 and 1 second, and then goes to `readings.failed`.
    arguments: {
      "x-delayed-retry-min": 250,
      "x-delayed-retry-multiplier": 2,
      "x-delivery-limit": 3,
      "x-dead-letter-exchange": "",
      "x-dead-letter-routing-key": "readings.failed",
    },
  });
  // The MQTT topic `greenhouse/orchids/reading` is the key `greenhouse.orchids.reading` on `amq.topic`.
  await channel.bindQueue("readings", "amq.topic", "greenhouse.*.reading");

  await channel.prefetch(10);
  await channel.consume("readings", (message) => {
    if (!message) return;
    try {
      const result = assess(JSON.parse(message.content.toString()));
      channel.publish("climate", result.house, Buffer.from(JSON.stringify(result)), {
        contentType: "application/json",
      });
      channel.ack(message);
    } catch {
      channel.nack(message);
    }
  });
}

/** @param {{ house: string, celsius: number | null, humidity: number }} reading */
function assess({ house, celsius, humidity }) {
  if (celsius === null) throw new Error("the reading has no temperature");
  if (Math.random() < 0.05) throw new Error("a passing fault, which a retry gets over");
  return { house, celsius, humidity, verdict: celsius > 27 ? "Too warm" : celsius < 20 ? "Too cold" : "Just right" };
}
