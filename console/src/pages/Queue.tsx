import { path, remove } from "../api/client";
import { useLive } from "../api/load";
import type * as api from "../api/types";
import { Bindings } from "../components/Bindings";
import { Destructive } from "../components/Dialog";
import { Badges, MapLink, Named } from "../components/Labels";
import { asFacts, Card, Facts, Figures, Page } from "../components/Layout";
import { Empty } from "../components/Notices";
import { LongTable, type Column } from "../components/Table";
import { count, counted, rate } from "../format";
import { Browser } from "../messages/Browser";
import { Publish } from "../messages/Publish";
import { go } from "../router";
import { useIsCluster } from "./Nodes";
import { QueueFeatures } from "./Queues";

const CONSUMER_COLUMNS: Column<api.Consumer>[] = [
  {
    title: "Connection",
    cell: ({ channel_details }) => <Named kind="connection" name={channel_details.connection_name} />,
  },
  {
    title: "Mode",
    style: "detail",
    cell: ({ ack_required, active }) => (
      <Badges of={{ acks: ack_required, "auto-ack": !ack_required, standby: !active }} />
    ),
  },
  { title: "Prefetch", style: "number", cell: ({ prefetch_count }) => prefetch_count || "any" },
];

export function Queue({ vhost, name }: api.Subject) {
  const address = path`queues/${vhost}/${name}`;
  const { data: queue, error } = useLive<api.Queue>(address);
  const isCluster = useIsCluster();
  const heading = { title: name, parent: "queues", error };
  if (!queue) return <Page {...heading} />;

  const waiting = queue.messages_ready === undefined ? "messages" : counted(queue.messages_ready, "waiting message");
  const actions = (
    <>
      <MapLink focus={`queue:${name}`} />
      <Publish vhost={vhost} exchange="" routingKey={name} />
      <Destructive
        action="Purge"
        what={`“${name}”`}
        consequence={`This deletes its ${waiting}.`}
        run={() => remove(`${address}/contents`)}
        done="Queue purged."
      />
      <Destructive
        action="Delete queue"
        what={`“${name}”`}
        consequence={`This deletes its bindings and its ${waiting}, and cancels its consumers.`}
        run={() => remove(address).then(() => go("queues"))}
        done="Queue deleted."
      />
    </>
  );
  const figures = {
    Ready: count(queue.messages_ready),
    Unacked: count(queue.messages_unacknowledged),
    Consumers: count(queue.consumers),
    In: rate(queue.message_stats?.publish_details?.rate),
    Out: rate(queue.message_stats?.deliver_get_details?.rate),
  };
  return (
    <Page {...heading} about={<QueueFeatures queue={queue} />} actions={actions}>
      <Figures of={figures} />
      <Browser
        address={`${address}/messages`}
        empty={
          <Empty title="No message is waiting">One that a consumer holds, and has yet to ack, isn't listed.</Empty>
        }
      />
      <Bindings
        title="Bindings"
        vhost={vhost}
        address={`${address}/bindings`}
        ends={{ source: "", destination: name, destination_type: "queue" }}
        hint="It gets only what is sent to its name on the default exchange."
      />
      <div class="columns">
        <Card title="Consumers">
          <LongTable
            columns={CONSUMER_COLUMNS}
            rows={queue.consumer_details}
            empty={<Empty title="No consumer">Messages wait until one subscribes.</Empty>}
          />
        </Card>
        <Card title="Settings">
          <Facts
            of={{
              Type: queue.type,
              Node: isCluster ? queue.node || "none in reach" : null,
              Copies: queue.members && `${count(queue.online?.length)} of ${count(queue.members.length)} online`,
              ...asFacts(queue.arguments),
              Policy: queue.policy || "none",
              ...asFacts(queue.effective_policy_definition),
            }}
          />
        </Card>
      </div>
    </Page>
  );
}
