// Queues, exchanges, messages, connections and sessions.

import assert from "node:assert/strict";
import { consoleTests, until } from "./harness.js";

const test = consoleTests();

test("queues are paged, searched and sorted", async ({ page, queue, publish, open, see, press, rows }) => {
  for (let number = 10; number < 62; number++) await queue(`q${number}`);
  await publish("amq.default", "q42", "one");
  await open("queues");
  await see("1–50 of 52");
  await press("Next");
  await until(rows, ["q60", "q61"]);
  await press("Ready");
  await until(async () => (await rows())[0], "q42");
  await page.getByRole("searchbox").fill("q17");
  await until(rows, ["q17"]);
  await page.getByRole("searchbox").fill("nothing");
  await see("No queue matches “nothing”");
});

test("a queue is made, bound, filled, purged and deleted, after asking", async (desk) => {
  const { page, api, waiting, open, see, card, press, follow, submit, act } = desk;
  await open("queues");
  await see("No queues yet");
  await submit("New queue", { Name: "jobs", Arguments: '{"x-max-length": "many"}' });
  await see("x-max-length", page.getByRole("alert"));
  await page.keyboard.press("Escape");
  await act("New queue", { Name: "jobs", Arguments: '{"x-max-length": 5}' });
  await follow("jobs");
  await see("x-max-length", card("Settings"));

  await act("Add binding", { "From exchange": "amq.topic", "Binding key": "jobs.#" });
  await see("jobs.#", card("Bindings"));
  await act("Unbind");
  await see("No bindings");

  await act("Publish", { Body: "first job" });
  await see("first job", card("Messages"));
  await press("Purge");
  await press("Cancel", page.getByRole("dialog"));
  assert.deepEqual(await waiting("jobs"), ["first job"]);
  await act("Purge");
  await see("No message is waiting");
  await act("Delete queue");
  await see("No queues yet");
  assert.equal(await api("GET", "queues/VHOST/jobs"), null);
});

test("an exchange is made, bound, published to and deleted", async ({
  page,
  api,
  queue,
  waiting,
  open,
  see,
  card,
  follow,
  act,
}) => {
  await queue("north");
  await open("exchanges");
  await act("New exchange", { Name: "regions", Type: { option: "headers" } });
  await follow("regions");
  await act("Add binding", { Named: "north", Arguments: '{"region": "north"}' }, card("Bindings from it"));
  await act("Publish", { Body: "lost", Headers: '{"region": "south"}' });
  await see("it reached no queue", page.getByRole("status"));
  await act("Publish", { Body: "found", Headers: '{"region": "north"}' });
  assert.deepEqual(await waiting("north"), ["found"]);
  await act("Delete exchange");
  assert.equal(await api("GET", "exchanges/VHOST/regions"), null);
});

test("a body shows as JSON with every digit, as text and as hex", async ({
  page,
  queue,
  publish,
  waiting,
  open,
  press,
}) => {
  const body = '{"id":12345678901234567890,"tags":[]}';
  await queue("orders");
  await publish("amq.default", "orders", body);
  await open("queues", { name: "orders" });
  await page.getByRole("button", { name: body }).click();
  const shown = () => page.locator("pre").textContent();
  await until(shown, '{\n  "id": 12345678901234567890,\n  "tags": []\n}');
  await press("Text");
  await until(shown, body);
  await press("Hex");
  await until(async () => (await shown()).slice(0, 19), "000000  7b 22 69 64");
  assert.deepEqual(await waiting("orders"), [body]);
});

test("dead letters say why they died, and chosen ones are replayed, moved or deleted", async (desk) => {
  const { page, api, queue, publish, waiting, open, see, act } = desk;
  await Promise.all([queue("failed"), queue("parked")]);
  await queue("work", null, { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed" });
  for (const body of ["job a", "job b", "job c", "job d"]) await publish("amq.default", "work", body);
  await api("POST", "queues/VHOST/work/get", { count: 4, ackmode: "reject_requeue_false", encoding: "auto" });
  await until(async () => (await waiting("failed")).length, 4);

  await open("queues", { name: "failed" });
  await page.getByRole("button", { name: "job a" }).click();
  await see(/Died in work at .*A consumer rejected it/);
  const choose = (body) => page.getByRole("listitem").filter({ hasText: body }).getByRole("checkbox").check();
  await choose("job b");
  await act("Replay");
  await choose("job c");
  await act("Move", { "To queue": "parked" });
  await choose("job d");
  await act("Delete");
  assert.deepEqual(await Promise.all(["failed", "work", "parked"].map(waiting)), [["job a"], ["job b"], ["job c"]]);
});

test("a delayed message is listed and deleted", async ({ page, publish, open, see, act }) => {
  await publish("amq.topic", "later", "tomorrow's job", { "x-opt-delivery-delay": 86_400_000 });
  await open("delayed");
  await see("tomorrow's job");
  await page.getByLabel("Choose this page").check();
  await act("Delete");
  await see("No message is being held back");
});

test("a connection is found by its client id, and closed", async ({ page, device, open, see, follow, act }) => {
  const [pump, fan] = [await device("pump"), await device("fan")];
  await open("connections");
  await page.getByRole("searchbox").fill("pump");
  await see(/^1 connection$/);
  await follow("pump");
  await act("Close connection");
  await until(() => [pump.connected, fan.connected], [false, true]);
});

test("a session shows what waits for its client, and is deleted", async ({
  device,
  publish,
  open,
  see,
  card,
  follow,
  act,
}) => {
  const valve = await device("valve", { clean: false });
  await valve.subscribeAsync("valves/+/set", { qos: 1 });
  await valve.endAsync();
  await publish("amq.topic", "valves.1.set", "shut");
  await open("sessions");
  await see("away");
  await follow("valve");
  await see("valves/+/set", card("Subscriptions"));
  await see(/^Waiting1$/);
  await act("Delete session");
  await see("No sessions yet");
});

test("markup in a name, a key, a header or a body stays text", async ({
  page,
  queue,
  publish,
  device,
  open,
  see,
  press,
  follow,
}) => {
  const markup = "<img onerror=alert(1) src=x>";
  page.on("dialog", () => assert.fail("a script ran"));
  const isOnlyText = async () => {
    await see(markup);
    assert.equal(await page.locator("main img, dialog img").count(), 0);
  };
  await queue(markup, markup);
  await (await device(markup)).subscribeAsync(markup);
  await publish("amq.topic", markup, markup, { [markup]: markup, "x-retain": true });

  for (const name of ["overview", "topics", "connections", "sessions", "queues"]) {
    await open(name);
    await page.locator(`nav [aria-current][href^="#/${name}"]`).waitFor();
    await isOnlyText();
  }
  await follow(markup);
  await page.getByRole("button", { name: markup }).click();
  await press("Purge");
  await isOnlyText();
  await open("map");
  await page
    .getByRole("link", { name: `queue ${markup}` })
    .first()
    .waitFor();
  assert.equal(await page.locator("main img").count(), 0);
});

test("on a phone the menu opens, and no page is wider than the screen", async ({ page, queue, open }) => {
  await queue("a-long-name-".repeat(10), "#");
  await page.setViewportSize({ width: 375, height: 700 });
  await open("overview");
  for (const name of ["Map", "Queues", "Explain", "Overview"]) {
    await page.getByRole("button", { name: "Menu" }).click();
    await page.getByRole("navigation").getByRole("link", { name }).click();
    await page.getByRole("navigation").waitFor({ state: "hidden" });
    await page.locator("main :is(.node, td, form, canvas)").first().waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, name);
  }
});
