import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Message } from "../api/types";
import { Icon } from "../components/Icon";
import { Named } from "../components/Labels";
import { asFacts, Facts } from "../components/Layout";
import { time } from "../format";
import { Deaths, deathsOf } from "./Deaths";
import { Payload, preview } from "./Payload";

interface RowProps {
  message: Message;
  /** Stand at the start and at the end of its line. */
  before?: ComponentChildren;
  after?: ComponentChildren;
  facts?: Record<string, ComponentChildren>;
}

/** A line in a list, which opens. */
export function MessageRow({ message, before, after, facts }: RowProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <div class="line">
        {before}
        <button class="opener" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name="chevron" />
          <span class="muted">{time(message.published_at)}</span>
          <span class="clip address">{message.routing_key}</span>
          <code class="clip grow muted">{preview(message)}</code>
          {after}
        </button>
      </div>
      {isOpen && <MessageDetails message={message} facts={facts} />}
    </li>
  );
}

export function MessageDetails({ message, facts }: Pick<RowProps, "message" | "facts">) {
  const { headers = {}, ...properties } = message.properties;
  const deaths = deathsOf(message);
  const isToldAbove = (name: string) => deaths.length > 0 && /^x-(death$|(first|last)-death-)/.test(name);
  const otherHeaders = Object.fromEntries(Object.entries(headers).filter(([name]) => !isToldAbove(name)));
  const route = {
    Published: time(message.published_at),
    Exchange: <Named kind="exchange" name={message.exchange} />,
    "Routing key": <code>{message.routing_key}</code>,
  };
  return (
    <div class="message stack">
      <Deaths deaths={deaths} />
      <div class="columns">
        <Payload message={message} />
        <div>
          <Facts of={{ ...route, ...facts, ...asFacts(properties) }} />
          {Object.keys(otherHeaders).length > 0 && <h3>Headers</h3>}
          <Facts of={asFacts(otherHeaders)} />
        </div>
      </div>
    </div>
  );
}
