// A browser and a broker for each file, and a tab and a virtual host for each test.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import mqtt from "mqtt";
import { chromium } from "playwright-core";
import { startBroker } from "../../examples/greenhouse/broker.js";

export const FREE_PORTS = ["amqp", "mqtt", "stomp", "web-mqtt", "web-stomp", "http"].map((name) => `--${name}=0`);

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });

/** Asks until the answer is the expected one. */
export async function until(ask, expected) {
  for (const deadline = Date.now() + 30_000; ; await setTimeout(25)) {
    try {
      return assert.deepEqual(await ask(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export async function logIn(page, user, password) {
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

/** Returns a `test` whose body gets a `Desk`. It fails if a script throws, or the page breaks its security policy. */
export function consoleTests() {
  let browser, broker;
  let serial = 0;
  before(async () => ([browser, broker] = await Promise.all([launch(), startBroker(FREE_PORTS)])));
  after(() => Promise.all([browser?.close(), broker?.stop()]));

  return (name, body) =>
    test(name, async (context) => {
      const page = await browser.newPage();
      const desk = new Desk(page, broker.addresses, `test${serial++}`);
      context.after(() => Promise.all([page.close(), ...desk.devices.map((device) => device.endAsync(true))]));
      const faults = [];
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()));
      page.on("request", (request) => new URL(request.url()).origin === desk.origin || faults.push(request.url()));

      await desk.api("PUT", "vhosts/VHOST");
      await desk.api("PUT", "permissions/VHOST/guest", { configure: ".*", write: ".*", read: ".*" });
      await page.goto(`${desk.origin}/#/definitions`);
      await logIn(page, "guest", "guest");
      await page.getByRole("heading", { name: "Definitions" }).waitFor();
      await body(desk);
      assert.deepEqual(faults, []);
    });
}

/** A tab that is logged in, and the broker behind it. */
class Desk {
  devices = [];

  constructor(page, addresses, vhost) {
    Object.assign(this, { page, addresses, vhost, origin: `http://${addresses.http}` });
  }

  /** Returns the answer, or null for 404. `VHOST` in the path stands for this test's. */
  api = async (method, path, body = method === "PUT" ? {} : undefined) => {
    const response = await fetch(`${this.origin}/api/${path.replace("VHOST", this.vhost)}`, {
      method,
      headers: { authorization: `Basic ${btoa("guest:guest")}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (response.status === 404 && method === "GET") return null;
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  };

  /** Declares a queue, and binds it to `amq.topic` if there is a pattern. */
  queue = async (name, pattern, queueArguments = {}) => {
    const path = encodeURIComponent(name);
    await this.api("PUT", `queues/VHOST/${path}`, { durable: true, arguments: queueArguments });
    if (pattern) await this.api("POST", `bindings/VHOST/e/amq.topic/q/${path}`, { routing_key: pattern });
  };

  publish = (exchange, routing_key, payload, headers = {}) => {
    const message = { routing_key, payload, payload_encoding: "string", properties: { headers } };
    return this.api("POST", `exchanges/VHOST/${exchange}/publish`, message);
  };

  /** The bodies that wait in a queue. */
  waiting = async (queue) =>
    (await this.api("GET", `queues/VHOST/${queue}/messages`)).items.map((item) => item.payload);

  device = async (clientId, options) => {
    const login = { clientId, username: `${this.vhost}:guest`, password: "guest", reconnectPeriod: 0 };
    const device = await mqtt.connectAsync(`mqtt://${this.addresses.mqtt}`, { ...login, ...options });
    this.devices.push(device);
    return device;
  };

  open = (name, params) =>
    this.page.goto(`${this.origin}/#/${name}?${new URLSearchParams({ vhost: this.vhost, ...params })}`);

  see = (text, within = this.page.getByRole("main")) => within.getByText(text).first().waitFor();

  card = (name) => this.page.getByRole("region", { name, exact: true });

  press = (name, within = this.page.getByRole("main")) => within.getByRole("button", { name, exact: true }).click();

  follow = (name) => this.page.getByRole("main").getByRole("link", { name, exact: true }).first().click();

  /** Presses a button, fills in the dialog's fields by their labels, and goes ahead. */
  submit = async (button, fields = {}, within = undefined) => {
    await this.press(button, within);
    const dialog = this.page.getByRole("dialog");
    for (const [label, value] of Object.entries(fields)) {
      const field = dialog.getByLabel(label, { exact: true });
      await (value === true ? field.check() : value.option ? field.selectOption(value.option) : field.fill(value));
    }
    await dialog.getByRole("button").last().click();
  };

  /** The same, and waits until the broker has done it. */
  act = async (...steps) => {
    await this.submit(...steps);
    await this.page.getByRole("dialog").waitFor({ state: "detached" });
  };

  /** The first cell of each row. */
  rows = (within = this.page) => within.locator("tbody td:first-child").allTextContents();
}
