// Pages through waiting messages without consuming them, and acts on the chosen ones.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { post, withQuery } from "../api/client";
import { refresh, useSnapshot } from "../api/load";
import type { Message } from "../api/types";
import { Pager } from "../components/Controls";
import { ask } from "../components/Dialog";
import { Field, type Values } from "../components/Form";
import { Badge } from "../components/Labels";
import { Card } from "../components/Layout";
import { Problem } from "../components/Notices";
import { count, counted, time } from "../format";
import { DeathBadge, deathsOf } from "./Deaths";
import { MessageRow } from "./Message";

const PAGE_SIZE = 10;
const SHOWN_BYTES = 65_536;

interface Waiting extends Message {
  id: string;
  delivery_count: number;
  expires_at: number | null;
}

const ACTIONS = {
  Replay: { done: "Replayed", body: <p>Each goes back to the queue in which it last died.</p> },
  Move: { done: "Moved", body: <Field label="To queue" name="queue" required /> },
  Delete: { done: "Deleted", body: <p>This can't be undone.</p> },
};

export function Browser({
  address,
  isDelayed,
  empty,
}: {
  address: string;
  isDelayed?: boolean;
  empty: ComponentChildren;
}) {
  const [page, setPage] = useState(1);
  const query = { offset: (page - 1) * PAGE_SIZE, count: PAGE_SIZE, truncate: SHOWN_BYTES };
  const { data, error } = useSnapshot<{ items: Waiting[]; total_count: number }>(withQuery(address, query));
  const { items = [], total_count: total = 0 } = data ?? {};

  const [ticked, setTicked] = useState<string[] | "all">([]);
  const chosen = items.filter(({ id }) => ticked === "all" || ticked.includes(id));
  const ids = chosen.map(({ id }) => id);
  const isPageChosen = chosen.length === items.length;

  const button = (action: keyof typeof ACTIONS, isOffered = true) => {
    const run = async (values: Values) => {
      const body = { ...(ticked === "all" ? { count: total } : { ids }), queue: values.all("queue")[0] };
      const moved = await post<{ count: number; left_behind: number; reason: string }>(
        `${address}/${action.toLowerCase()}`,
        body,
      );
      const outcome = `${ACTIONS[action].done} ${counted(moved.count, "message")}.`;
      setTicked([]);
      if (moved.left_behind) throw new Error(`${outcome} ${count(moved.left_behind)} stayed: ${moved.reason}.`);
      return outcome;
    };
    const title = `${action} ${counted(ticked === "all" ? total : ids.length, "message")}?`;
    const question = { title, action, body: ACTIONS[action].body, isDestructive: action === "Delete", run };
    return (
      isOffered && (
        <button disabled={!ids.length} onClick={() => ask(question)}>
          {action}
        </button>
      )
    );
  };

  return (
    <Card
      title="Messages"
      about="Looking doesn't consume or reorder them."
      actions={<button onClick={refresh}>Refresh</button>}
    >
      <Problem error={error} />
      {data && !items.length && empty}
      {items.length > 0 && (
        <div class="row toolbar">
          <label class="check">
            <input
              type="checkbox"
              checked={isPageChosen}
              onChange={() => setTicked(isPageChosen ? [] : items.map(({ id }) => id))}
            />
            {ticked === "all" ? `All ${count(total)} chosen` : ids.length ? `${ids.length} chosen` : "Choose this page"}
          </label>
          {isPageChosen && ticked !== "all" && total > items.length && (
            <button class="quiet" onClick={() => setTicked("all")}>
              Choose all {count(total)}
            </button>
          )}
          <span class="grow" />
          {button("Replay", !isDelayed && items.some((message) => deathsOf(message).length))}
          {button("Move", !isDelayed)}
          {button("Delete")}
        </div>
      )}
      <ul class="messages">
        {items.map((message, index) => {
          const { id, expires_at, delivery_count } = message;
          const toggle = () => setTicked(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
          const deadline = expires_at && time(expires_at);
          return (
            <MessageRow
              key={id}
              message={message}
              before={
                <input
                  type="checkbox"
                  aria-label={`Message ${query.offset + index + 1}`}
                  checked={ids.includes(id)}
                  onChange={toggle}
                />
              }
              after={isDelayed ? <Badge>due {deadline}</Badge> : <DeathBadge message={message} />}
              facts={{
                [isDelayed ? "Due" : "Expires"]: deadline,
                "Came back": delivery_count ? counted(delivery_count, "time") : null,
              }}
            />
          );
        })}
      </ul>
      {data && <Pager page={page} size={PAGE_SIZE} total={total} onChange={setPage} />}
    </Card>
  );
}
