import { path, post } from "../api/client";
import { ask } from "../components/Dialog";
import { Check, Field } from "../components/Form";
import { exchangeName } from "../format";

export const TOPIC_EXCHANGE = "amq.topic";

export const exchangePath = (vhost: string, name: string) => path`exchanges/${vhost}/${name || "amq.default"}`;

/** A button that publishes a test message. */
export function Publish({ vhost, exchange, routingKey }: { vhost: string; exchange: string; routingKey?: string }) {
  const open = () =>
    ask({
      title: `Publish to ${exchangeName(exchange)}`,
      action: "Publish",
      body: (
        <>
          <Field label="Routing key" name="key" initial={routingKey} />
          <Field label="Body" name="body" rows={5} autofocus={routingKey !== undefined} />
          <div class="pair">
            <Field label="Headers" name="headers" rows={2} placeholder='{"region": "north"}' />
            <Field label="Properties" name="properties" rows={2} placeholder='{"content_type": "text/csv"}' />
          </div>
          <div class="row">
            <Check label="Persistent" name="persistent" initial />
            <Check label="The body is Base64" name="base64" />
            {exchange === TOPIC_EXCHANGE && <Check label="Retain" name="retain" />}
          </div>
        </>
      ),
      async run(values) {
        const headers = { ...values.table("headers"), ...(values.flag("retain") && { "x-retain": true }) };
        const { routed } = await post<{ routed: boolean }>(`${exchangePath(vhost, exchange)}/publish`, {
          routing_key: values.text("key"),
          payload: values.text("body"),
          payload_encoding: values.flag("base64") ? "base64" : "string",
          properties: { delivery_mode: values.flag("persistent") ? 2 : 1, headers, ...values.table("properties") },
        });
        return routed ? "Published." : "Published, but it reached no queue.";
      },
    });
  return <button onClick={open}>Publish</button>;
}
