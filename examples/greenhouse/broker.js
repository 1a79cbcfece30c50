// Runs the binary that TRIVIUM names, on data that is thrown away afterwards.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** @param {string[]} flags */
export async function startBroker(flags) {
  const data = mkdtempSync(join(tmpdir(), "trivium-"));
  const broker = spawn(process.env.TRIVIUM ?? "trivium", [`--data-dir=${data}`, "--log-level=error", ...flags], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const stop = () => {
    broker.kill("SIGKILL");
    rmSync(data, { recursive: true, force: true, maxRetries: 3 });
  };
  process.on("exit", stop);

  /** @type {Record<string, string>} Each listener's `HOST:PORT`, by name. */
  const addresses = {};
  for await (const line of createInterface({ input: broker.stdout })) {
    if (line.startsWith("Ready")) return { addresses, stop };
    const [name = "", address = ""] = line.trim().split(/\s+/);
    addresses[name] = address;
  }
  throw new Error("the broker did not start");
}
