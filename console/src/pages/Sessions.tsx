import { path } from "../api/client";
import type { Scope, Session } from "../api/types";
import { Badge, Named } from "../components/Labels";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";
import { count, duration } from "../format";

const SHOWN_FILTERS = 3;

export function SessionState({ connected }: Session) {
  return <Badge tone={connected ? "good" : ""}>{connected ? "connected" : "away"}</Badge>;
}

export function lifetime({ persistent, expiry_ms }: Session) {
  return !persistent ? "while connected" : expiry_ms === null ? "for ever" : `${duration(expiry_ms)} after it leaves`;
}

function Filters({ subscriptions }: Session) {
  return (
    <span class="badges">
      {subscriptions.slice(0, SHOWN_FILTERS).map(({ filter }) => (
        <code class="chip">{filter}</code>
      ))}
      {subscriptions.length > SHOWN_FILTERS && (
        <span class="muted">{count(subscriptions.length - SHOWN_FILTERS)} more</span>
      )}
    </span>
  );
}

const COLUMNS: Column<Session>[] = [
  { title: "Client id", sort: "name", cell: ({ name }) => <Named kind="session" name={name} /> },
  { title: "State", sort: "connected", cell: SessionState },
  { title: "Subscriptions", style: "detail", cell: Filters },
  { title: "Lasts", style: "detail", cell: lifetime },
  { title: "Waiting", sort: "messages_ready", style: "number", cell: ({ messages_ready }) => count(messages_ready) },
];

export function Sessions({ vhost }: Scope) {
  return (
    <Page title="MQTT sessions">
      <Listing
        address={path`sessions/${vhost}`}
        noun="session"
        columns={COLUMNS}
        hint="An MQTT client appears here once it subscribes, or asks for a session that outlives its connection."
      />
    </Page>
  );
}
