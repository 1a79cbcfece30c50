import { useEffect, useState } from "preact/hooks";
import { path, post, remove, withQuery } from "../api/client";
import { useSnapshot } from "../api/load";
import type { Binding, Paged, Route } from "../api/types";
import { Pager } from "./Controls";
import { ask, Destructive } from "./Dialog";
import { Field } from "./Form";
import { Arguments, Badge, Named } from "./Labels";
import { Card } from "./Layout";
import { Empty, Problem } from "./Notices";
import { PAGE_SIZE, Table, type Column } from "./Table";

export const ROUTE_COLUMNS: Column<Route>[] = [
  { title: "From", cell: ({ source }) => <Named kind="exchange" name={source} /> },
  {
    title: "Key",
    cell: (route) => (
      <>
        <code>{route.routing_key}</code> <Arguments of={route.arguments} />
      </>
    ),
  },
  {
    title: "To",
    cell: ({ destination, destination_type: kind }) => (
      <>
        <Named kind={kind} name={destination} /> {kind === "exchange" && <Badge>exchange</Badge>}
      </>
    ),
  },
];

type Ends = Pick<Route, "source" | "destination" | "destination_type">;

function between(vhost: string, { source, destination, destination_type }: Ends) {
  return path`bindings/${vhost}/e/${source}/${destination_type.charAt(0)}/${destination}`;
}

interface Props {
  title: string;
  vhost: string;
  address: string;
  /** What a new binding starts with. */
  ends: Ends;
  hint: string;
}

export function Bindings({ title, vhost, address, ends, hint }: Props) {
  const [page, setPage] = useState(1);
  const { data, error, cause } = useSnapshot<Paged<Binding>>(withQuery(address, { page, page_size: PAGE_SIZE }));
  useEffect(() => void (cause === "page_out_of_range" && setPage(1)), [cause]);
  const unbind = (binding: Binding) => (
    <Destructive
      isInRow
      action="Unbind"
      what={`“${binding.destination}” from “${binding.source}”`}
      consequence={`Messages that match “${binding.routing_key}” will no longer go this way.`}
      run={() => remove(between(vhost, binding) + path`/${binding.properties_key}`)}
      done="Unbound."
    />
  );
  return (
    <Card title={title} actions={<button onClick={() => askToBind(vhost, ends)}>Add binding</button>}>
      <Problem error={error} />
      <Table<Binding>
        columns={[...ROUTE_COLUMNS, { title: "Actions", style: "actions", cell: unbind }]}
        rows={data?.items.filter(({ source }) => source)}
        empty={<Empty title="No bindings">{hint}</Empty>}
      />
      {data && <Pager page={page} size={PAGE_SIZE} total={data.filtered_count} onChange={setPage} />}
    </Card>
  );
}

function askToBind(vhost: string, { source, destination, destination_type }: Ends) {
  ask({
    title: "Add a binding",
    action: "Bind",
    body: (
      <>
        <Field label="From exchange" name="source" initial={source} required />
        <div class="pair">
          <Field label="To a" name="kind" options={["queue", "exchange"]} initial={destination_type} />
          <Field label="Named" name="destination" initial={destination} required />
        </div>
        <Field label="Binding key" name="key" hint="On a topic exchange, * is one level and # is any number." />
        <Field label="Arguments" name="arguments" rows={2} placeholder='{"x-match": "any", "region": "north"}' />
      </>
    ),
    async run(values) {
      const destination_type = values.text("kind") as Ends["destination_type"];
      const ends = { source: values.text("source"), destination: values.text("destination"), destination_type };
      await post(between(vhost, ends), { routing_key: values.text("key"), arguments: values.table("arguments") });
      return "Bound.";
    },
  });
}
