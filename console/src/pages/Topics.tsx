import { useEffect, useState } from "preact/hooks";
import { path, remove, withQuery } from "../api/client";
import { useSnapshot } from "../api/load";
import { useTap } from "../api/tap";
import type { Message, Scope } from "../api/types";
import { Search } from "../components/Controls";
import { Destructive } from "../components/Dialog";
import { Card, Page } from "../components/Layout";
import { Empty, Notice, Problem, TapStatus } from "../components/Notices";
import { count, counted } from "../format";
import { MessageDetails } from "../messages/Message";
import { Publish, TOPIC_EXCHANGE } from "../messages/Publish";
import { TopicTree, type Topic } from "../messages/TopicTree";
import { adjust, link, usePlace } from "../router";

const MAX_RETAINED = 500;
const MAX_TOPICS = 10_000;
/** As much of a body as the tap gives. */
const SHOWN_BYTES = 4096;

export function Topics({ vhost }: Scope) {
  const { filter } = usePlace().params;
  const search = (
    <Search
      label="Filter, such as plant/+/status"
      value={filter}
      onChange={(text) => adjust({ filter: text || undefined })}
    />
  );
  return (
    <Page
      title="Topics"
      about="Retained values, and whatever is published to a topic while you watch, over any protocol."
      actions={search}
    >
      <Explorer key={filter} vhost={vhost} filter={filter ?? "#"} />
    </Page>
  );
}

function Explorer({ vhost, filter }: { vhost: string; filter: string }) {
  const [topics, setTopics] = useState(new Map<string, Topic>());
  const [chosen, choose] = useState("");

  const tap = useTap(vhost, { protocol: "mqtt", address: filter }, (messages) =>
    setTopics((before) => {
      const after = new Map(before);
      for (const message of messages) {
        const name = message.topic ?? "";
        const known = after.get(name);
        const retained = !message.retain ? known?.retained : message.payload_bytes ? message : undefined;
        if (known || after.size < MAX_TOPICS)
          after.set(name, { name, latest: message, retained, seen: (known?.seen ?? 0) + 1 });
      }
      return after;
    }),
  );

  // Asked for once the tap is open, so that no change falls between the two.
  const address = withQuery(path`retained/${vhost}`, { filter, count: MAX_RETAINED, truncate: SHOWN_BYTES });
  const stored = useSnapshot<{ items: (Message & { topic: string })[]; next: string | null }>(
    tap.isOpen ? address : undefined,
  );
  useEffect(() => {
    const items = stored.data?.items;
    if (!items) return;
    setTopics((before) => {
      const after = new Map<string, Topic>();
      before.forEach((topic, name) => topic.seen && after.set(name, { ...topic, retained: undefined }));
      items.forEach((item) =>
        after.set(item.topic, { name: item.topic, latest: item, seen: 0, ...after.get(item.topic), retained: item }),
      );
      return after;
    });
  }, [stored.data]);

  const topic = topics.get(chosen);
  return (
    <>
      <Problem error={tap.error ?? stored.error} />
      {(stored.data?.next || topics.size >= MAX_TOPICS) && (
        <Notice tone="warning">There are more topics than are shown. A filter finds the others.</Notice>
      )}
      <div class="columns top">
        <Card title="Tree" about={counted(topics.size, "topic")} actions={<TapStatus {...tap} />}>
          {stored.data && !topics.size && (
            <Empty title={`Nothing under ${filter} yet`}>
              A topic appears as soon as something is published to it.
            </Empty>
          )}
          {topics.size > 0 && <TopicTree topics={[...topics.values()]} chosen={chosen} onChoose={choose} />}
        </Card>
        {topic ? (
          <Chosen vhost={vhost} {...topic} />
        ) : (
          <div class="card">
            <Empty title="Choose a topic">Its latest message shows here.</Empty>
          </div>
        )}
      </div>
    </>
  );
}

function Chosen({ vhost, name, latest, retained, seen }: Topic & { vhost: string }) {
  const facts = {
    Seen: seen ? count(seen) : null,
    Retained: retained && retained.payload !== latest.payload ? <code>{retained.payload}</code> : null,
  };
  return (
    <Card title={name}>
      <MessageDetails message={latest} facts={facts} />
      <footer class="row">
        <a class="button" href={link("explain", { protocol: "mqtt", address: name })}>
          Explain its route
        </a>
        <Publish vhost={vhost} exchange={TOPIC_EXCHANGE} routingKey={latest.routing_key} />
        {retained && (
          <Destructive
            action="Delete retained value"
            what={`of “${name}”`}
            consequence="New subscribers will no longer start with it."
            run={() => remove(path`retained/${vhost}/${name}`)}
            done="Retained value deleted."
          />
        )}
      </footer>
    </Card>
  );
}
