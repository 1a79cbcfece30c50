// Serves the page's files. Its data doesn't come through here: the page talks to the broker itself.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

/** @param {string} path */
const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");

/** @param {string} brokerUrl */
export async function servePage(brokerUrl) {
  const files = new Map([
    ["/", ["text/html", read("page/index.html").replace("BROKER_URL", brokerUrl)]],
    ["/page.js", ["text/javascript", read("page/page.js")]],
    ["/stomp.js", ["text/javascript", read("node_modules/@stomp/stompjs/bundles/stomp.umd.min.js")]],
  ]);
  const server = createServer((request, response) => {
    const [type, text] = files.get(request.url ?? "") ?? [];
    response.writeHead(text ? 200 : 404, { "content-type": type ?? "text/plain" }).end(text);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`;
}
