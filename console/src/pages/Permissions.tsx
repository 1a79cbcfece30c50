// A user's permissions, of either kind.

import { path, put, remove } from "../api/client";
import { useSnapshot } from "../api/load";
import { ask, Destructive } from "../components/Dialog";
import { Field } from "../components/Form";
import { Card } from "../components/Layout";
import { Empty, Problem } from "../components/Notices";
import { LongTable, type Column } from "../components/Table";
import { TOPIC_EXCHANGE } from "../messages/Publish";

const LABELS = { vhost: "Virtual host", exchange: "Exchange", configure: "Configure", write: "Write", read: "Read" };
type Part = keyof typeof LABELS;
type Rule = Partial<Record<Part, string>> & { vhost: string };

const KINDS = {
  permissions: {
    title: "Permissions",
    noun: "permission",
    parts: ["vhost", "configure", "write", "read"] as Part[],
    syntax: "Regular expressions for the names of queues and exchanges.",
    without: "The user can't connect until it has permissions in a virtual host.",
    revoked: "The user's connections to that virtual host are closed.",
  },
  "topic-permissions": {
    title: "Topic permissions",
    noun: "topic permission",
    parts: ["vhost", "exchange", "write", "read"] as Part[],
    syntax: "Regular expressions for routing keys, which may hold {username}, {client_id} and {vhost}.",
    without: "Every topic is open to it. A rule such as ^devices\\.{client_id}\\. keeps each device to its own.",
    revoked: "Every topic on that exchange will be open to the user.",
  },
};

export function Permissions({ kind, user, vhost }: { kind: keyof typeof KINDS; user: string; vhost: string }) {
  const { title, noun, parts, syntax, without, revoked } = KINDS[kind];
  const { data, error } = useSnapshot<Rule[]>(path`users/${user}/${kind}`);

  const edit = (rule?: Rule) => {
    const initial = rule ?? { vhost, exchange: TOPIC_EXCHANGE, configure: ".*", write: ".*", read: ".*" };
    const isKey = (part: Part) => part === "vhost" || part === "exchange";
    ask({
      title: `${title} of “${user}”`,
      action: "Save",
      body: (
        <>
          <p class="muted">{syntax}</p>
          {parts.map((part) => (
            <Field
              label={LABELS[part]}
              name={part}
              initial={initial[part]}
              required={isKey(part)}
              readOnly={rule && isKey(part)}
            />
          ))}
        </>
      ),
      async run(values) {
        const body = Object.fromEntries(parts.slice(1).map((part) => [part, values.text(part)]));
        await put(path`${kind}/${values.text("vhost")}/${user}`, body);
        return `${title} saved.`;
      },
    });
  };
  const actions = (rule: Rule) => (
    <>
      <button class="quiet" onClick={() => edit(rule)}>
        Edit
      </button>
      <Destructive
        isInRow
        action="Remove"
        what={`this ${noun} in “${rule.vhost}”`}
        consequence={revoked}
        run={() =>
          remove(path`${kind}/${rule.vhost}/${user}` + (rule.exchange === undefined ? "" : path`/${rule.exchange}`))
        }
        done={`${title} removed.`}
      />
    </>
  );
  const columns = parts.map((part): Column<Rule> => ({
    title: LABELS[part],
    cell: (rule) => <code>{rule[part]}</code>,
  }));
  return (
    <Card title={title} actions={<button onClick={() => edit()}>Add {noun}</button>}>
      <Problem error={error} />
      <LongTable
        columns={[...columns, { title: "Actions", style: "actions", cell: actions }]}
        rows={data}
        empty={<Empty title={`No ${noun}s`}>{without}</Empty>}
      />
    </Card>
  );
}
