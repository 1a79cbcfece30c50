import { path, put } from "../api/client";
import type { Exchange, Scope } from "../api/types";
import { ask } from "../components/Dialog";
import { Check, Field } from "../components/Form";
import { Badges, Named, Rate } from "../components/Labels";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";

const TYPES = ["topic", "direct", "fanout", "headers", "x-consistent-hash", "x-delayed-message"];

export function ExchangeFeatures({ durable, auto_delete, internal }: Exchange) {
  return <Badges of={{ durable, "auto-delete": auto_delete, internal }} />;
}

const COLUMNS: Column<Exchange>[] = [
  { title: "Name", sort: "name", cell: ({ name }) => <Named kind="exchange" name={name} /> },
  { title: "Type", sort: "type", cell: ({ type }) => type },
  { title: "Features", style: "detail", cell: (exchange) => <ExchangeFeatures {...exchange} /> },
  {
    title: "In",
    sort: "message_stats.publish_in_details.rate",
    style: "number",
    cell: ({ message_stats }) => <Rate of={message_stats?.publish_in_details} />,
  },
  {
    title: "Routed",
    sort: "message_stats.publish_out_details.rate",
    style: "number detail",
    cell: ({ message_stats }) => <Rate of={message_stats?.publish_out_details} />,
  },
];

export function Exchanges({ vhost }: Scope) {
  return (
    <Page
      title="Exchanges"
      actions={
        <button class="primary" onClick={() => askForExchange(vhost)}>
          New exchange
        </button>
      }
    >
      <Listing address={path`exchanges/${vhost}`} noun="exchange" columns={COLUMNS} />
    </Page>
  );
}

function askForExchange(vhost: string) {
  ask({
    title: "New exchange",
    action: "Create",
    body: (
      <>
        <Field label="Name" name="name" required />
        <Field label="Type" name="type" options={TYPES} />
        <div class="row">
          <Check label="Durable" name="durable" initial />
          <Check label="Auto-delete" name="auto_delete" />
          <Check label="Internal" name="internal" />
        </div>
        <Field label="Arguments" name="arguments" rows={2} placeholder='{"alternate-exchange": "unrouted"}' />
      </>
    ),
    async run(values) {
      await put(path`exchanges/${vhost}/${values.text("name")}`, {
        type: values.text("type"),
        durable: values.flag("durable"),
        auto_delete: values.flag("auto_delete"),
        internal: values.flag("internal"),
        arguments: values.table("arguments"),
      });
      return "Exchange created.";
    },
  });
}
