import { path, withQuery } from "../api/client";
import { useLive } from "../api/load";
import type { Scope } from "../api/types";
import { Search } from "../components/Controls";
import { Page } from "../components/Layout";
import { Empty } from "../components/Notices";
import { exchangeName } from "../format";
import { Diagram } from "../map/Diagram";
import { pageOf, type Graph } from "../map/graph";
import { adjust, link, usePlace } from "../router";

export function FlowMap({ vhost }: Scope) {
  const { search, focus } = usePlace().params;
  const { data: graph, error } = useLive<Graph>(withQuery(path`console/map/${vhost}`, { search, focus }));
  const focused = focus ? graph?.nodes.find((node) => node.is_match) : undefined;
  return (
    <Page
      title="Map"
      about="Where messages go, from publishers to consumers. Choose a box to see only what flows through it."
      error={error}
    >
      <section class="card">
        <header class="row">
          <Search
            label="Search names and keys"
            value={search}
            onChange={(text) => adjust({ search: text || undefined, focus: undefined })}
          />
          <span class="grow" />
          {focused && (
            <a class="button" href={link(`${pageOf(focused)}s`, { name: focused.name })}>
              Open {exchangeName(focused.label)}
            </a>
          )}
          {focus && (
            <a class="button" href={link("map")}>
              Show everything
            </a>
          )}
        </header>
        {graph?.nodes.length === 0 &&
          (search || focus ? (
            <Empty title="Nothing matches" />
          ) : (
            <Empty title="Nothing flows yet">Queues and clients appear here as they come.</Empty>
          ))}
        {!!graph?.nodes.length && <Diagram graph={graph} />}
        <ul class="legend">
          {["AMQP", "MQTT", "STOMP"].map((name) => (
            <li>
              <i style={{ background: `var(--${name.toLowerCase()})` }} /> {name} client
            </li>
          ))}
          <li>
            <i class="stroke flowing" /> Flowing
          </li>
          <li>
            <i class="stroke" /> Idle
          </li>
          <li>
            <i class="stroke fallback" /> Dead letters and alternates
          </li>
        </ul>
      </section>
    </Page>
  );
}
