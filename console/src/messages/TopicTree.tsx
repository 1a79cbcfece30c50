import { useState } from "preact/hooks";
import type { Message } from "../api/types";
import { Icon } from "../components/Icon";
import { Badge } from "../components/Labels";
import { count, counted } from "../format";
import { preview } from "./Payload";

/** A tree with no more topics than this starts open. */
const FEW = 40;
const SHOWN_AT_ONCE = 100;
const order = new Intl.Collator("en", { numeric: true });

export interface Topic {
  name: string;
  latest: Message;
  retained?: Message;
  /** Messages seen since the page was opened. */
  seen: number;
}

interface Props {
  topics: Topic[];
  chosen?: string;
  onChoose: (name: string) => void;
}

export function TopicTree(props: Props) {
  return (
    <div class="tree">
      <Level {...props} start={0} startsOpen={props.topics.length <= FEW} />
    </div>
  );
}

/** `start` is where this level begins in the names of its topics. Only open levels are ever split up. */
interface LevelProps extends Props {
  start: number;
  startsOpen: boolean;
}

function Level({ topics, ...rest }: LevelProps) {
  const [shown, setShown] = useState(SHOWN_AT_ONCE);
  const branches = new Map<string, Topic[]>();
  for (const topic of topics) {
    const [label = ""] = topic.name.slice(rest.start).split("/", 1);
    if (!branches.get(label)?.push(topic)) branches.set(label, [topic]);
  }
  const sorted = [...branches].sort(([a], [b]) => order.compare(a, b));
  return (
    <ul>
      {sorted.slice(0, shown).map(([label, topics]) => (
        <Branch key={label} label={label} topics={topics} {...rest} />
      ))}
      {sorted.length > shown && (
        <li>
          <button class="quiet" onClick={() => setShown(shown + SHOWN_AT_ONCE)}>
            {count(sorted.length - shown)} more
          </button>
        </li>
      )}
    </ul>
  );
}

function Branch({ label, topics, ...rest }: LevelProps & { label: string }) {
  const [isOpen, setOpen] = useState(rest.startsOpen);
  const end = rest.start + label.length;
  const [own, below] = [topics.find(({ name }) => name.length === end), topics.filter(({ name }) => name.length > end)];
  const onClick = () => {
    if (own) rest.onChoose(own.name);
    if (!own || !isOpen || own.name === rest.chosen) setOpen(!isOpen);
  };
  return (
    <li>
      <button
        class="opener"
        aria-expanded={below.length ? isOpen : undefined}
        aria-current={own && own.name === rest.chosen}
        onClick={onClick}
      >
        <Icon name="chevron" />
        <span class="clip address">{label || "(empty)"}</span>
        {own ? (
          <code key={own.seen} class={own.seen ? "clip grow fresh" : "clip grow"}>
            {preview(own.latest)}
          </code>
        ) : (
          <span class="grow" />
        )}
        {own?.retained && <Badge tone="accent">retained</Badge>}
        {below.length > 0 && <small class="muted">{counted(below.length, "topic")}</small>}
      </button>
      {isOpen && below.length > 0 && <Level {...rest} topics={below} start={end + 1} />}
    </li>
  );
}
