// Starts the broker, the worker, the sensors and the page's web server.

import { startBroker } from "./broker.js";
import { startSensor } from "./sensor.js";
import { servePage } from "./web.js";
import { startWorker } from "./worker.js";

// Exiting stops the broker too.
process.on("SIGINT", () => process.exit()).on("SIGTERM", () => process.exit());

const { addresses } = await startBroker(process.argv.slice(2));
await startWorker(`amqp://${addresses.amqp}`);
for (const house of ["tomatoes", "orchids", "seedlings"]) {
  await startSensor(`mqtt://${addresses.mqtt}`, house);
}
const page = await servePage(`ws://${addresses["web-stomp"]}/ws`);

console.log(`Greenhouse  ${page}`);
console.log(`Console     http://${addresses.http}/ (guest, guest)`);
console.log("Stop with Ctrl-C.");
