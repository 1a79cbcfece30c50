import { path } from "../api/client";
import type { Connection, Scope } from "../api/types";
import { Badge, Named, Protocol, Rate } from "../components/Labels";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";
import { time } from "../format";
import { useNodeColumn } from "./Nodes";

/** What its client calls itself, if anything. */
export const clientName = (connection: Connection) => connection.client_id || connection.user_provided_name;

export function ConnectionState({ state }: Connection) {
  return <Badge tone={state === "running" ? "good" : "warning"}>{state}</Badge>;
}

function Client(connection: Connection) {
  const name = clientName(connection);
  return (
    <>
      <Named kind="connection" name={connection.name}>
        {name || connection.name}
      </Named>
      {name && <small class="muted below">{connection.name}</small>}
    </>
  );
}

const COLUMNS: Column<Connection>[] = [
  { title: "Client", sort: "name", cell: Client },
  { title: "Protocol", sort: "protocol", cell: ({ protocol }) => <Protocol name={protocol} /> },
  { title: "User", sort: "user", style: "detail", cell: ({ user }) => user },
  { title: "State", sort: "state", style: "detail", cell: ConnectionState },
  { title: "Since", sort: "connected_at", style: "number detail", cell: ({ connected_at }) => time(connected_at) },
  {
    title: "Publishes",
    sort: "message_stats.publish_details.rate",
    style: "number detail",
    cell: ({ message_stats }) => <Rate of={message_stats?.publish_details} />,
  },
  {
    title: "Receives",
    sort: "message_stats.deliver_get_details.rate",
    style: "number detail",
    cell: ({ message_stats }) => <Rate of={message_stats?.deliver_get_details} />,
  },
];

export function Connections({ vhost }: Scope) {
  return (
    <Page title="Connections">
      <Listing
        address={path`vhosts/${vhost}/connections`}
        noun="connection"
        columns={useNodeColumn(COLUMNS)}
        hint="AMQP, MQTT and STOMP clients appear here as they connect. Without the tag “monitoring” you see only your own."
      />
    </Page>
  );
}
