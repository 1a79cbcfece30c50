// The greenhouse, started as its README says.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { FREE_PORTS, launch, logIn } from "./harness.js";

test("readings reach the page, a command reaches its device, and broken readings end as dead letters", async (context) => {
  const example = spawn("../../examples/greenhouse/run", FREE_PORTS, { stdio: ["ignore", "pipe", "inherit"] });
  const [ended, browser] = [once(example, "exit"), await launch()];
  context.after(() => Promise.all([browser.close(), example.kill(), ended]));
  const addresses = {};
  for await (const line of createInterface({ input: example.stdout })) {
    if (line.startsWith("Stop")) break;
    const [name, address] = line.split(/\s+/);
    addresses[name] = address;
  }

  const page = await browser.newPage();
  await page.goto(addresses.Greenhouse);
  const orchids = page.getByRole("region", { name: "orchids" });
  await orchids.getByText(/\d °C/).waitFor();
  await orchids.getByRole("button", { name: "Open the vent" }).click();
  // Only the device's own report changes the button.
  await orchids.getByRole("button", { name: "Close the vent" }).waitFor();

  await page.goto(`${addresses.Console}#/queues?name=readings.failed`);
  await logIn(page, "guest", "guest");
  await page.getByText(/^Ready[1-9]/).waitFor();
  await page.getByRole("button", { name: "Refresh" }).click();
  await page.getByText("out of retries").first().waitFor();
});
