// Small things that stand in a line of text.

import type { ComponentChildren } from "preact";
import type { Table } from "../api/types";
import { exchangeName, plain, rate } from "../format";
import { link } from "../router";

export function Badge({ tone = "", children }: { tone?: string; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** A badge for each name whose value is true. */
export function Badges({ of }: { of: Record<string, boolean> }) {
  return <span class="badges">{Object.keys(of).map((name) => of[name] && <Badge>{name}</Badge>)}</span>;
}

/** In the colour that the protocol has everywhere. */
export function Protocol({ name }: { name: string }) {
  return <Badge tone={/amqp|mqtt|stomp/.exec(name.toLowerCase())?.[0]}>{name}</Badge>;
}

export function Rate({ of }: { of?: { rate: number } }) {
  return <span class={of?.rate ? "" : "muted"}>{rate(of?.rate)}</span>;
}

export function Arguments({ of }: { of: Table }) {
  return (
    <span class="badges">
      {Object.entries(of).map(([name, value]) => (
        <code class="chip">
          {name}: {plain(value)}
        </code>
      ))}
    </span>
  );
}

/** A link to the page of a queue, an exchange and so on. */
export function Named({ kind, name, children }: { kind: string; name: string; children?: ComponentChildren }) {
  return (
    <a class="name" href={link(`${kind}s`, { name })}>
      {children ?? exchangeName(name)}
    </a>
  );
}

export function MapLink({ focus }: { focus: string }) {
  return (
    <a class="button" href={link("map", { focus })}>
      Show on map
    </a>
  );
}
