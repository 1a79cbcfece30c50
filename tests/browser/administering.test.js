// Logging in, users, virtual hosts, policies and definitions.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { consoleTests, logIn, until } from "./harness.js";

const test = consoleTests();

test("a login survives a reload, keeps no password, and ends with its user", async ({
  page,
  api,
  open,
  see,
  press,
}) => {
  await api("PUT", "users/ada", { password: "pässword", tags: ["management"] });
  await api("PUT", "permissions/VHOST/ada", { configure: "", write: "", read: ".*" });
  await press("Log out", page);
  await logIn(page, "ada", "wrong");
  await page.getByRole("alert").waitFor();
  await logIn(page, "ada", "pässword");
  await see("There is no such page");

  await open("overview");
  await page.reload();
  await see("Nothing needs attention");
  assert.equal(await page.getByRole("link", { name: "Users" }).count(), 0);
  const stored = await page.evaluate(() => [Object.keys(localStorage), Object.keys(sessionStorage), document.cookie]);
  assert.deepEqual(stored, [[], ["token"], ""]);

  await api("DELETE", "users/ada");
  await page.getByRole("button", { name: "Log in" }).waitFor();
});

test("the theme follows the system until it is switched", async ({ page, press }) => {
  const isDark = () =>
    page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 128);
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await press("Switch theme", page);
  await page.reload();
  await until(isDark, false);
});

test("a device gets a user, a secret and permissions", async ({
  page,
  vhost,
  api,
  device,
  open,
  see,
  card,
  submit,
  act,
}) => {
  await open("users");
  await submit("New user", { Name: "guest" });
  await see("There is a user of that name already", page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  await act("New user", { Name: "meter", "Generate a secret instead, as suits a device": true });
  const password = await page.locator(".secret").textContent();
  await act("Add permission");
  await act("Add topic permission", { Write: "^meters\\." });
  await see("^meters\\.", card("Topic permissions"));
  await act("Change password or tags", { monitoring: true });
  assert.deepEqual((await api("GET", "users/meter")).tags, ["monitoring"]);

  const meter = await device("meter", { username: `${vhost}:meter`, password });
  await act("Remove", {}, card("Permissions"));
  await until(() => meter.connected, false);
  await act("Delete user");
  assert.equal(await api("GET", "users/meter"), null);
});

test("a virtual host is made, switched to and deleted", async ({ page, api, queue, open, see, act }) => {
  await queue("here-only");
  await open("vhosts");
  await act("New virtual host", { Name: "shop/eu", Description: "The shop" });
  await open("queues");
  await see("here-only");
  await page.getByRole("combobox", { name: "Virtual host" }).selectOption("shop/eu");
  await see("No queues yet");
  await open("vhosts");
  await act("Delete", {}, page.getByRole("row", { name: "The shop" }));
  assert.equal(await api("GET", "vhosts/shop%2Feu"), null);
});

test("a policy is made, changed and deleted", async ({ api, queue, open, see, act }) => {
  await queue("logs");
  const applied = async () => (await api("GET", "queues/VHOST/logs")).effective_policy_definition;
  await open("policies");
  await act("New policy", { Name: "short", Pattern: "^logs", Settings: '{"max-length": 10}' });
  assert.deepEqual(await applied(), { "max-length": 10 });
  await act("Edit", { Settings: '{"max-length": 20}' });
  assert.deepEqual(await applied(), { "max-length": 20 });
  await act("Delete");
  await see("No policies yet");
});

test("definitions are exported and imported, and a bad file says why", async ({
  page,
  api,
  queue,
  see,
  press,
  submit,
  act,
}) => {
  await queue("precious");
  const [download] = await Promise.all([page.waitForEvent("download"), press("Download")]);
  const exported = await readFile(await download.path(), "utf8");
  await api("DELETE", "queues/VHOST/precious");
  const choose = (text) =>
    page
      .getByLabel("Definitions file")
      .setInputFiles({ name: "saved.json", mimeType: "application/json", buffer: Buffer.from(text) });

  await choose(JSON.stringify({ exchanges: [{ name: "odd", vhost: "/", type: "x-unheard-of" }] }));
  await submit("Import");
  await see("x-unheard-of", page.getByRole("alert"));
  await page.keyboard.press("Escape");
  await choose(`\uFEFF${exported}`);
  await act("Import");
  assert.equal((await api("GET", "queues/VHOST/precious")).name, "precious");
});
