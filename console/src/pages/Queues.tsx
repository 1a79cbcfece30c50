import { path, put } from "../api/client";
import type { Queue, Scope } from "../api/types";
import { ask } from "../components/Dialog";
import { Check, Field } from "../components/Form";
import { Badge, Badges, Named, Rate } from "../components/Labels";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";
import { count } from "../format";
import { useNodeColumn } from "./Nodes";

export function QueueFeatures({ queue }: { queue: Queue }) {
  const has = (setting: string) => `x-${setting}` in queue.arguments || setting in queue.effective_policy_definition;
  const features = {
    quorum: queue.type === "quorum",
    durable: queue.durable,
    exclusive: queue.exclusive,
    "auto-delete": queue.auto_delete && !queue.exclusive,
    TTL: has("message-ttl"),
    limited: has("max-length") || has("max-length-bytes"),
    retries: has("delayed-retry-min"),
    "dead-letters": has("dead-letter-exchange"),
  };
  return (
    <>
      {queue.state === "down" && <Badge tone="bad">down</Badge>} <Badges of={features} />
    </>
  );
}

const COLUMNS: Column<Queue>[] = [
  { title: "Name", sort: "name", cell: ({ name }) => <Named kind="queue" name={name} /> },
  { title: "Features", style: "detail", cell: (queue) => <QueueFeatures queue={queue} /> },
  { title: "Ready", sort: "messages_ready", style: "number", cell: (queue) => count(queue.messages_ready) },
  {
    title: "Unacked",
    sort: "messages_unacknowledged",
    style: "number detail",
    cell: (queue) => count(queue.messages_unacknowledged),
  },
  { title: "Consumers", sort: "consumers", style: "number", cell: (queue) => count(queue.consumers) },
  {
    title: "In",
    sort: "message_stats.publish_details.rate",
    style: "number detail",
    cell: (queue) => <Rate of={queue.message_stats?.publish_details} />,
  },
  {
    title: "Out",
    sort: "message_stats.deliver_get_details.rate",
    style: "number detail",
    cell: (queue) => <Rate of={queue.message_stats?.deliver_get_details} />,
  },
];

export function Queues({ vhost }: Scope) {
  return (
    <Page
      title="Queues"
      actions={
        <button class="primary" onClick={() => askForQueue(vhost)}>
          New queue
        </button>
      }
    >
      <Listing
        address={path`queues/${vhost}`}
        noun="queue"
        columns={useNodeColumn(COLUMNS)}
        hint="AMQP clients declare queues, and each MQTT or STOMP subscriber gets one. You can also make one here."
      />
    </Page>
  );
}

function askForQueue(vhost: string) {
  ask({
    title: "New queue",
    action: "Create",
    body: (
      <>
        <Field label="Name" name="name" required />
        <Field label="Type" name="type" options={["classic", "quorum"]} />
        <div class="row">
          <Check label="Durable" name="durable" initial />
          <Check label="Auto-delete" name="auto_delete" />
        </div>
        <Field
          label="Arguments"
          name="arguments"
          rows={3}
          placeholder='{"x-message-ttl": 60000}'
          hint="Such as x-max-length, x-dead-letter-exchange, x-delivery-limit and x-delayed-retry-min."
        />
      </>
    ),
    async run(values) {
      await put(path`queues/${vhost}/${values.text("name")}`, {
        durable: values.flag("durable"),
        auto_delete: values.flag("auto_delete"),
        arguments: { "x-queue-type": values.text("type"), ...values.table("arguments") },
      });
      return "Queue created.";
    },
  });
}
