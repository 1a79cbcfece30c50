import { path } from "../api/client";
import type { Scope } from "../api/types";
import { Page } from "../components/Layout";
import { Empty } from "../components/Notices";
import { Browser } from "../messages/Browser";

export function Delayed({ vhost }: Scope) {
  const empty = (
    <Empty title="No message is being held back">
      To delay one, publish it with the header <code>x-opt-delivery-delay</code>, or to the MQTT topic{" "}
      <code>$delayed/SECONDS/TOPIC</code>.
    </Empty>
  );
  return (
    <Page title="Delayed messages" about="Each is routed when it is due, by the bindings of that time.">
      <Browser address={path`delayed/${vhost}`} isDelayed empty={empty} />
    </Page>
  );
}
