// The pages that show where messages go.

import assert from "node:assert/strict";
import { consoleTests, until } from "./harness.js";

const test = consoleTests();

/** A rate shows only while messages flow. */
const publishUntil = (device, topic, rate) =>
  until(() => device.publishAsync(topic, "more", { qos: 1 }).then(() => rate.isVisible()), true);

test("the overview charts traffic by protocol, and points out a growing queue", async ({
  queue,
  device,
  open,
  see,
  card,
  follow,
}) => {
  await queue("unread", "meter.#");
  const meter = await device("meter");
  await meter.publishAsync("meter/1", "1", { qos: 1 });
  await open("overview");
  await see("unread has no consumer: 1 message waiting");

  await meter.publishAsync("meter/1", "2", { qos: 1 });
  await meter.publishAsync("elsewhere", "3", { qos: 1 });
  await see("unread is growing and has no consumer: 2 messages waiting");
  await see("1 message to amq.topic reached no queue");
  await see("In queues 2", card("Backlog"));
  await publishUntil(meter, "meter/1", card("Published").getByText(/MQTT (0\.)?[1-9]/));
  await card("Memory").locator("canvas").waitFor();
  await follow("unread");
  await see("All queues");
});

test("the map shows flows with their rates, and narrows by search and focus", async ({
  page,
  queue,
  device,
  open,
  follow,
}) => {
  await queue("heat", "oven.#");
  await queue("cold", "fridge.#");
  const oven = await device("oven");
  await oven.publishAsync("oven/1", "200", { qos: 1 });
  await open("map");
  const boxes = () =>
    page
      .locator(".node .label")
      .allTextContents()
      .then((labels) => labels.sort());
  await until(boxes, ["amq.topic", "cold", "heat", "oven"]);

  await publishUntil(oven, "oven/1", page.locator(".edge.flowing", { hasText: "oven.#" }).getByText("/s"));
  await follow("queue heat");
  await until(boxes, ["amq.topic", "heat", "oven"]);
  await page.keyboard.press("/");
  await page.keyboard.type("fridge");
  await until(boxes, ["amq.topic", "cold", "oven"]);
});

test("the topic tree has retained and live values, and deletes a retained one", async ({
  page,
  api,
  device,
  publish,
  open,
  see,
  act,
}) => {
  const lamp = await device("lamp");
  await lamp.publishAsync("home/lamp/v1.0", "on", { qos: 1, retain: true });
  await open("topics");
  await page.getByRole("button", { name: "v1.0 on retained" }).click();
  await publish("amq.topic", "home.door", "ajar");
  await page.getByRole("button", { name: "door ajar" }).waitFor();

  await see("home/lamp/v1.0");
  await act("Delete retained value");
  await see("1 topic");
  assert.deepEqual((await api("GET", "retained/VHOST")).items, []);
});

test("a route is explained in all three protocols, and tapped", async ({
  page,
  queue,
  publish,
  open,
  see,
  card,
  press,
  rows,
}) => {
  await queue("ovens", "plant.*.heat");
  await queue("others", "shop.#");
  await open("explain");
  await page.getByLabel("Topic").fill("plant/v1.0/heat");
  await page.keyboard.press("Enter");
  await see("/topic/plant.v1%2F0.heat");
  await see("plant.*.heat", card("Bindings that match"));
  assert.deepEqual(await rows(card("Queues that it reaches")), ["ovens"]);

  await press("Start the tap");
  await card("Live tap").getByText("Live", { exact: true }).waitFor();
  await publish("amq.topic", "shop.till", "not this");
  await publish("amq.topic", "plant.v1/0.heat", "but this");
  await see("but this", card("Live tap"));
  assert.equal(await card("Live tap").getByRole("listitem").count(), 1);

  await press("STOMP");
  await page.getByLabel("Destination").fill("/nowhere");
  await page.keyboard.press("Enter");
  await see("it must start with one of");
});
