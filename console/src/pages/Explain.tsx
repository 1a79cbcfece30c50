import { path, withQuery } from "../api/client";
import { refresh, useSnapshot } from "../api/load";
import type { Route, Scope } from "../api/types";
import { ROUTE_COLUMNS } from "../components/Bindings";
import { Choice } from "../components/Controls";
import { Field, useForm } from "../components/Form";
import { Badge, Named, Protocol } from "../components/Labels";
import { Card, Page } from "../components/Layout";
import { Empty, Notice, Problem } from "../components/Notices";
import { LongTable, type Column } from "../components/Table";
import { count, counted, duration, exchangeName } from "../format";
import { Publish, TOPIC_EXCHANGE } from "../messages/Publish";
import { Tap } from "../messages/Tap";
import { adjust, usePlace } from "../router";

interface Explanation {
  exchange: string;
  routing_key: string;
  topic: string | null;
  destination: string;
  bindings: Route[];
  binding_count: number;
  alternates: { exchange: string; alternate: string }[];
  delay_ms: number | null;
  queues: { name: string; messages_ready: number; consumers: number }[];
  queue_count: number;
}

const PROTOCOLS = { MQTT: "mqtt", AMQP: "amqp", STOMP: "stomp" };
const FIELDS: Record<string, { label: string; placeholder: string }> = {
  mqtt: { label: "Topic", placeholder: "plant/oven/temperature" },
  amqp: { label: "Routing key", placeholder: "plant.oven.temperature" },
  stomp: { label: "Destination", placeholder: "/topic/plant.oven.temperature" },
};

const QUEUE_COLUMNS: Column<Explanation["queues"][number]>[] = [
  { title: "Queue", cell: ({ name }) => <Named kind="queue" name={name} /> },
  { title: "Ready", style: "number", cell: ({ messages_ready }) => count(messages_ready) },
  {
    title: "Consumers",
    style: "number",
    cell: ({ consumers }) => (consumers ? count(consumers) : <Badge tone="warning">none</Badge>),
  },
];

export function Explain({ vhost }: Scope) {
  const { protocol = "mqtt", address, exchange = TOPIC_EXCHANGE, headers } = usePlace().params;
  const query = { protocol, address, exchange: protocol === "amqp" ? exchange : undefined };
  const isPattern = (protocol === "mqtt" ? /[+#]/ : /(^|[./])[*#](\.|$)/).test(address ?? "");
  const question = address === undefined ? undefined : withQuery(path`console/explain/${vhost}`, { ...query, headers });

  const { onSubmit, error } = useForm((values) => {
    adjust({
      address: values.text("address"),
      exchange: values.all("exchange")[0],
      headers: values.text("headers") || undefined,
    });
    return Promise.resolve(refresh());
  });
  const reset = (protocol: string) => adjust({ protocol, address: undefined, exchange: undefined, headers: undefined });
  return (
    <Page title="Explain a route" about="Where would a message go? Asking publishes nothing." error={error}>
      <form key={protocol} class="card row question" onSubmit={onSubmit}>
        <Choice label="Protocol" options={PROTOCOLS} value={protocol} onChange={reset} />
        {protocol === "amqp" && (
          <Field label="Exchange" name="exchange" initial={exchange} placeholder={exchangeName("")} />
        )}
        <Field label="Address" {...FIELDS[protocol]} name="address" initial={address} required={protocol !== "amqp"} />
        {protocol !== "mqtt" && (
          <Field label="Headers" name="headers" initial={headers} placeholder='{"region": "north"}' />
        )}
        <button class="primary">Explain</button>
      </form>
      {!question && (
        <Empty title="Type where a client publishes to">
          You will see its name in the other protocols, the bindings that it matches and the queues that it reaches.
        </Empty>
      )}
      {isPattern && <p class="muted">A pattern has no single route, but the tap shows all that matches it.</p>}
      {question && !isPattern && <Answer key={question} vhost={vhost} question={question} />}
      {question && <Tap key={`tap ${question}`} vhost={vhost} query={query} />}
    </Page>
  );
}

function Answer({ vhost, question }: { vhost: string; question: string }) {
  const { data, error } = useSnapshot<Explanation>(question);
  if (error || !data) return <Problem error={error} />;
  const { exchange, routing_key, topic, bindings, queues, queue_count, delay_ms } = data;
  const partOf = (shown: unknown[], total: number) =>
    shown.length < total && `the first ${count(shown.length)} of ${count(total)}`;
  return (
    <>
      <dl class="figures names">
        <div>
          <dt>
            <Protocol name="MQTT" /> topic
          </dt>
          <dd>{topic ?? <span class="muted">None: topics live on {TOPIC_EXCHANGE}</span>}</dd>
        </div>
        <div>
          <dt>
            <Protocol name="AMQP" /> key on <Named kind="exchange" name={exchange} />
          </dt>
          <dd>{routing_key || <span class="muted">(empty)</span>}</dd>
        </div>
        <div>
          <dt>
            <Protocol name="STOMP" /> destination
          </dt>
          <dd>{data.destination}</dd>
        </div>
      </dl>
      <div class="stack tight">
        {delay_ms !== null && <Notice tone="warning">It would be held back for {duration(delay_ms)} first.</Notice>}
        {data.alternates.map(({ exchange, alternate }) => (
          <Notice tone="warning">
            No binding of <Named kind="exchange" name={exchange} /> matches, so its alternate{" "}
            <Named kind="exchange" name={alternate} /> takes over.
          </Notice>
        ))}
        <Notice tone={queue_count ? "good" : "warning"}>
          {queue_count ? `It reaches ${counted(queue_count, "queue")}.` : "It reaches no queue."}
        </Notice>
      </div>
      <div class="columns">
        <Card title="Bindings that match" about={partOf(bindings, data.binding_count)}>
          <LongTable
            columns={ROUTE_COLUMNS}
            rows={bindings}
            empty={
              <Empty title="None">
                {exchange ? (
                  <>
                    See the bindings that <Named kind="exchange" name={exchange} /> has.
                  </>
                ) : (
                  "The default exchange goes by the queue's name."
                )}
              </Empty>
            }
          />
        </Card>
        <Card
          title="Queues that it reaches"
          about={partOf(queues, queue_count)}
          actions={<Publish vhost={vhost} exchange={exchange} routingKey={routing_key} />}
        >
          <LongTable
            columns={QUEUE_COLUMNS}
            rows={queues}
            empty={<Empty title="None">A message that reaches no queue is dropped.</Empty>}
          />
        </Card>
      </div>
    </>
  );
}
