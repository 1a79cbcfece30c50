import { path, remove } from "../api/client";
import { useLive } from "../api/load";
import type * as api from "../api/types";
import { Destructive } from "../components/Dialog";
import { MapLink, Named } from "../components/Labels";
import { Card, Facts, Figures, Page } from "../components/Layout";
import { Empty } from "../components/Notices";
import { LongTable, type Column } from "../components/Table";
import { count, counted } from "../format";
import { go, link } from "../router";
import { lifetime, SessionState } from "./Sessions";

const COLUMNS: Column<api.Session["subscriptions"][number]>[] = [
  {
    title: "Filter",
    cell: ({ filter }) => (
      <a class="name" href={link("topics", { filter })}>
        {filter}
      </a>
    ),
  },
  { title: "QoS", style: "number", cell: ({ qos }) => qos },
];

export function Session({ vhost, name }: api.Subject) {
  const address = path`sessions/${vhost}/${name}`;
  const { data: session, error } = useLive<api.Session>(address);
  if (!session) return <Page title={name} parent="sessions" error={error} />;

  const { queue, connection, subscriptions, messages_ready } = session;
  const actions = (
    <>
      <MapLink focus={`queue:${queue}`} />
      <Destructive
        action="Delete session"
        what={`“${name}”`}
        consequence={`This deletes its subscriptions and its ${counted(messages_ready, "waiting message")}, and disconnects its client.`}
        run={() => remove(address).then(() => go("sessions"))}
        done="Session deleted."
      />
    </>
  );
  const facts = {
    User: session.user || null,
    Lasts: lifetime(session),
    Queue: <Named kind="queue" name={queue} />,
    Connection: connection && <Named kind="connection" name={connection} />,
  };
  return (
    <Page title={name} parent="sessions" error={error} about={<SessionState {...session} />} actions={actions}>
      <Figures
        of={{
          Waiting: count(messages_ready),
          "In flight": count(session.messages_unacknowledged),
          Subscriptions: count(subscriptions.length),
        }}
      />
      <div class="columns">
        <Card title="Subscriptions">
          <LongTable columns={COLUMNS} rows={subscriptions} empty={<Empty title="No subscriptions" />} />
        </Card>
        <Card title="Details">
          <Facts of={facts} />
        </Card>
      </div>
    </Page>
  );
}
