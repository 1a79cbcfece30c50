// A message's body as JSON, text or hex.

import { useMemo, useState } from "preact/hooks";
import type { Message } from "../api/types";
import { Choice } from "../components/Controls";
import { bytes } from "../format";

/** Deeper levels are indented no further, or a body of brackets would take room by the square of its size. */
const MAX_INDENT = 20;

function bytesOf({ payload, payload_encoding }: Message) {
  if (payload_encoding === "string") return new TextEncoder().encode(payload);
  return Uint8Array.from(atob(payload), (character) => character.charCodeAt(0));
}

/** The start of a body, for a line in a list. */
export function preview({ payload, payload_encoding, payload_bytes }: Message) {
  return payload_encoding === "string" ? payload.slice(0, 200) : `${bytes(payload_bytes)} of binary data`;
}

export function Payload({ message }: { message: Message }) {
  const body = useMemo(() => bytesOf(message), [message]);
  const text = new TextDecoder().decode(body);
  const views = { ...(isJson(text) && { JSON: "json" }), Text: "text", Hex: "hex" };
  const [chosen, choose] = useState("");
  const view =
    [chosen, views.JSON].find((view) => view && Object.values(views).includes(view)) ??
    (message.payload_encoding === "string" ? "text" : "hex");
  return (
    <div class="payload">
      <div class="row">
        <Choice label="Show the body as" options={views} value={view} onChange={choose} />
        <span class="muted">
          {body.length < message.payload_bytes && `The first ${bytes(body.length)} of `}
          {bytes(message.payload_bytes)}
        </span>
      </div>
      <pre class={view} tabIndex={0}>
        {view === "json" ? laidOut(text) : view === "hex" ? hexDump(body) : text}
      </pre>
    </div>
  );
}

function isJson(text: string) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Works on the text, because parsing would round long numbers and drop repeated keys. */
function laidOut(json: string) {
  const tokens = json.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g) ?? [];
  let depth = 0;
  const newLine = (change: number) => "\n" + "  ".repeat(Math.min((depth += change), MAX_INDENT));
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === "," || token === ":") return token + (token === "," ? newLine(0) : " ");
    return (
      <span class={tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal"}>{token}</span>
    );
  });
}

function hexDump(body: Uint8Array) {
  const hex = (value: number, width: number) => value.toString(16).padStart(width, "0");
  const lines = Array.from({ length: Math.ceil(body.length / 16) }, (_, line) => {
    const row = [...body.subarray(line * 16, line * 16 + 16)];
    const text = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    return `${hex(line * 16, 6)}  ${row
      .map((byte) => hex(byte, 2))
      .join(" ")
      .padEnd(47)}  ${text}`;
  });
  return lines.join("\n");
}
