// Why a dead letter died, from its header `x-death`.

import type { Message } from "../api/types";
import { Badge, Named } from "../components/Labels";
import { Notice } from "../components/Notices";
import { count, time } from "../format";

const REASONS = new Map([
  ["rejected", { label: "rejected", cause: "A consumer rejected it" }],
  ["expired", { label: "expired", cause: "It waited longer than its time to live" }],
  ["maxlen", { label: "overflowed", cause: "The length limit pushed it out" }],
  ["delivery_limit", { label: "out of retries", cause: "It came back more often than the delivery limit allows" }],
]);

interface Death {
  queue: string;
  reason: string;
  count?: unknown;
  time?: unknown;
}

/** The latest first. A publisher can set the header to anything. */
export function deathsOf({ properties }: Message): Death[] {
  const header = properties.headers?.["x-death"];
  const entries = (Array.isArray(header) ? header : []) as (Partial<Death> | null)[];
  return entries.filter(
    (entry): entry is Death => typeof entry?.queue === "string" && typeof entry.reason === "string",
  );
}

export function DeathBadge({ message }: { message: Message }) {
  const [latest] = deathsOf(message);
  return latest ? <Badge tone="warning">{REASONS.get(latest.reason)?.label ?? latest.reason}</Badge> : null;
}

export function Deaths({ deaths }: { deaths: Death[] }) {
  return (
    <>
      {deaths.map((death) => (
        <Notice tone="warning">
          Died in <Named kind="queue" name={death.queue} />
          {typeof death.time === "number" && ` at ${time(death.time * 1000)}`}
          {typeof death.count === "number" && death.count > 1 && `, ${count(death.count)} times in all`}.{" "}
          {REASONS.get(death.reason)?.cause ?? death.reason}.
        </Notice>
      ))}
    </>
  );
}
