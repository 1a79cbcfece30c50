// A web page, over STOMP. It shows the worker's results, and sends commands to the devices.

const { Client } = /** @type {typeof import("@stomp/stompjs")} */ (Reflect.get(window, "StompJs"));
const client = new Client({ brokerURL: document.body.dataset.broker });

client.onConnect = () => {
  client.subscribe("/exchange/climate/*", ({ body }) => {
    const { house, celsius, humidity, verdict } = JSON.parse(body);
    find(cardOf(house), ".celsius").textContent = `${celsius.toFixed(1)} °C`;
    find(cardOf(house), ".verdict").textContent = `${verdict}, ${humidity}% humidity`;
  });
  // `retained` starts the subscription with what each device last said.
  client.subscribe("/topic/greenhouse.*.vent", showVent, { retained: "true" });
};
client.activate();

/** @param {import("@stomp/stompjs").IMessage} message */
function showVent({ headers, body }) {
  const house = headers.destination?.split(".")[1] ?? "";
  const button = find(cardOf(house), "button");
  button.textContent = body === "open" ? "Close the vent" : "Open the vent";
  // The device gets this on the MQTT topic `greenhouse/HOUSE/command`.
  const command = { destination: `/topic/greenhouse.${house}.command`, body: body === "open" ? "close" : "open" };
  button.onclick = () => client.publish(command);
}

/** @param {string} house */
function cardOf(house) {
  const known = document.getElementById(house);
  if (known) return known;
  const { content } = /** @type {HTMLTemplateElement} */ (find(document, "template"));
  const card = find(document.importNode(content, true), "section");
  card.id = card.ariaLabel = find(card, "h2").textContent = house;
  return find(document, "main").appendChild(card);
}

/**
 * @param {ParentNode} parent
 * @param {string} selector
 */
function find(parent, selector) {
  return /** @type {HTMLElement} */ (parent.querySelector(selector));
}
