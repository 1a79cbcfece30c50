import { path, remove } from "../api/client";
import { useLive } from "../api/load";
import type * as api from "../api/types";
import { Destructive } from "../components/Dialog";
import { MapLink, Named, Protocol } from "../components/Labels";
import { asFacts, Card, Facts, Figures, Page } from "../components/Layout";
import { Empty } from "../components/Notices";
import { count, rate, time } from "../format";
import { go } from "../router";
import { clientName, ConnectionState } from "./Connections";
import { useIsCluster } from "./Nodes";

export function Connection({ name }: api.Subject) {
  const address = path`connections/${name}`;
  const { data: connection, error } = useLive<api.Connection>(address);
  const isCluster = useIsCluster();
  if (!connection) return <Page title={name} parent="connections" error={error} />;

  const { protocol, client_id, client_properties, message_stats: stats } = connection;
  const title = clientName(connection) || name;
  const actions = (
    <>
      <MapLink focus={`connection:${name}`} />
      <Destructive
        action="Close connection"
        what={`“${title}”`}
        consequence="Its unacked messages go back to their queues. Most clients connect again by themselves."
        run={() => remove(address).then(() => go("connections"))}
        done="Connection closed."
      />
    </>
  );
  const facts = {
    Address: name,
    Node: isCluster ? connection.node : null,
    User: connection.user,
    Connected: time(connection.connected_at),
    TLS: connection.ssl ? "yes" : "no",
    Session: client_id ? <Named kind="session" name={client_id} /> : null,
  };
  return (
    <Page
      title={title}
      parent="connections"
      error={error}
      actions={actions}
      about={
        <>
          <Protocol name={protocol} /> <ConnectionState {...connection} />
        </>
      }
    >
      <Figures
        of={{
          Publishes: rate(stats?.publish_details?.rate),
          Receives: rate(stats?.deliver_get_details?.rate),
          Channels: count(connection.channels),
        }}
      />
      <div class="columns">
        <Card title="Details">
          <Facts of={facts} />
        </Card>
        <Card title="Client properties">
          {Object.keys(client_properties).length ? (
            <Facts of={asFacts(client_properties)} />
          ) : (
            <Empty title="The client gave none" />
          )}
        </Card>
      </div>
    </Page>
  );
}
