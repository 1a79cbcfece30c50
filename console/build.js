// Builds the files that the binary embeds. With --check it writes nothing, and fails if the committed ones differ.

import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const here = import.meta.dirname;
const assets = join(here, "../gateway/assets");
const read = (...path) => readFileSync(join(...path), "utf8");

const { outputFiles } = await build({
  absWorkingDir: here,
  entryPoints: [
    { in: "src/main.tsx", out: "console" },
    { in: "src/styles/all.css", out: "console" },
    "src/index.html",
    "src/icon.svg",
  ],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: assets,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  legalComments: "none",
  banner: { js: "// Built from console/. The licences of its libraries are in licences.txt." },
  write: false,
});

const licences = Object.entries(JSON.parse(read(here, "package-lock.json")).packages)
  .filter(([path, { dev }]) => path && !dev)
  .map(
    ([path, { version }]) =>
      `${path.replace("node_modules/", "")} ${version}\n\n${read(here, path, "LICENSE").trim()}\n`,
  );

for (const { path, text } of [...outputFiles, { path: join(assets, "licences.txt"), text: licences.join("\n\n") }]) {
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (read(path) !== text) {
    console.error(`${basename(path)} is not what the source builds. Run \`npm run build\` in console/.`);
    process.exitCode = 1;
  }
}
