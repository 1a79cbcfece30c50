import { remove } from "../api/client";
import { useLive } from "../api/load";
import type * as api from "../api/types";
import { Bindings } from "../components/Bindings";
import { Destructive } from "../components/Dialog";
import { MapLink } from "../components/Labels";
import { asFacts, Card, Facts, Figures, Page } from "../components/Layout";
import { exchangeName, rate } from "../format";
import { exchangePath, Publish } from "../messages/Publish";
import { Tap } from "../messages/Tap";
import { go } from "../router";
import { ExchangeFeatures } from "./Exchanges";

export function Exchange({ vhost, name }: api.Subject) {
  const address = exchangePath(vhost, name);
  const { data: exchange, error } = useLive<api.Exchange>(address);
  const heading = { title: exchangeName(name), parent: "exchanges", error };
  if (!exchange) return <Page {...heading} />;

  const isBuiltIn = !name || name.startsWith("amq.");
  const actions = (
    <>
      <MapLink focus={`exchange:${name}`} />
      {!exchange.internal && <Publish vhost={vhost} exchange={name} />}
      {!isBuiltIn && (
        <Destructive
          action="Delete exchange"
          what={`“${name}”`}
          consequence="Its bindings go with it, and whoever publishes to it gets an error."
          run={() => remove(address).then(() => go("exchanges"))}
          done="Exchange deleted."
        />
      )}
    </>
  );
  const { publish_in_details, publish_out_details } = exchange.message_stats ?? {};
  const about = name ? (
    <ExchangeFeatures {...exchange} />
  ) : (
    "Routes a message to the queue that its key names. It takes no bindings."
  );
  return (
    <Page {...heading} about={about} actions={actions}>
      <Figures
        of={{ Type: exchange.type, In: rate(publish_in_details?.rate), Routed: rate(publish_out_details?.rate) }}
      />
      {name && (
        <>
          <Bindings
            title="Bindings from it"
            vhost={vhost}
            address={`${address}/bindings/source`}
            ends={{ source: name, destination: "", destination_type: "queue" }}
            hint="Until it has one, what is published here reaches no queue."
          />
          <Bindings
            title="Bindings to it"
            vhost={vhost}
            address={`${address}/bindings/destination`}
            ends={{ source: "", destination: name, destination_type: "exchange" }}
            hint="No other exchange passes messages on to this one."
          />
        </>
      )}
      <Tap vhost={vhost} query={{ protocol: "amqp", exchange: name, address: "#" }} />
      <Card title="Settings">
        <Facts of={{ ...asFacts(exchange.arguments), Policy: exchange.policy || "none" }} />
      </Card>
    </Page>
  );
}
