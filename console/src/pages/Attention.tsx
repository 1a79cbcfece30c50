// The overview's list of what needs attention.

import { Named } from "../components/Labels";
import { Notice } from "../components/Notices";
import { count, counted, duration } from "../format";
import { link } from "../router";

interface Finding {
  kind: "minority" | "down" | "shortage" | "growing" | "waiting" | "unroutable" | "shed";
  name: string;
  count: number;
  /** How long ago it was last seen to rise. */
  rose_ms_ago: number | null;
}

export interface Findings {
  findings: Finding[];
  omitted: number;
}

function describe({ kind, name, count: amount, rose_ms_ago }: Finding) {
  const [queue, messages] = [<Named kind="queue" name={name} />, counted(amount, "message")];
  const lately =
    rose_ms_ago === null ? "" : rose_ms_ago < 10_000 ? ", and rising" : `, the last ${duration(rose_ms_ago)} ago`;
  switch (kind) {
    case "minority":
      return `This node, ${name}, can't reach a majority of the cluster, and refuses durable work: ${counted(amount, "queue")} down.`;
    case "down":
      return `The node ${name} is down, or out of reach.`;
    case "shortage":
      return (
        <>
          The broker is {name}, and holds publishers back.{" "}
          <a href={link("connections", { sort: "state" })}>{counted(amount, "connection")}</a> blocked.
        </>
      );
    case "growing":
      return (
        <>
          {queue} is growing and has no consumer: {messages} waiting.
        </>
      );
    case "waiting":
      return (
        <>
          {queue} has no consumer: {messages} waiting.
        </>
      );
    case "shed":
      return (
        <>
          The subscriber of {queue} fell behind: {messages} at QoS 0 shed{lately}.
        </>
      );
    case "unroutable":
      return (
        <>
          {messages} to <Named kind="exchange" name={name} /> reached no queue{lately}.{" "}
          <a href={link("explain", { protocol: "amqp", exchange: name, address: "#" })}>Tap it</a>
        </>
      );
  }
}

export function Attention({ findings, omitted }: Findings) {
  return (
    <section class="stack tight" aria-label="Needs attention">
      {!findings.length && <Notice tone="good">Nothing needs attention.</Notice>}
      {findings.map((finding) => (
        <Notice tone={finding.kind === "shortage" || finding.kind === "minority" ? "bad" : "warning"}>
          {describe(finding)}
        </Notice>
      ))}
      {omitted > 0 && <a href={link("queues", { sort: "messages_ready", reverse: true })}>{count(omitted)} more</a>}
    </section>
  );
}
