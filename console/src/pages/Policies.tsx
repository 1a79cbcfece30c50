import { path, put, remove } from "../api/client";
import type { Scope, Table } from "../api/types";
import { ask, Destructive } from "../components/Dialog";
import { Field } from "../components/Form";
import { Arguments } from "../components/Labels";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";

interface Policy {
  name: string;
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
}

const TARGETS = ["queues", "classic_queues", "quorum_queues", "exchanges", "all"];

export function Policies({ vhost }: Scope) {
  const actions = (policy: Policy) => (
    <>
      <button class="quiet" onClick={() => askForPolicy(vhost, policy)}>
        Edit
      </button>
      <Destructive
        isInRow
        action="Delete"
        what={`the policy “${policy.name}”`}
        consequence="What it applies to loses its settings at once."
        run={() => remove(path`policies/${vhost}/${policy.name}`)}
        done="Policy deleted."
      />
    </>
  );
  const columns: Column<Policy>[] = [
    { title: "Name", sort: "name", cell: ({ name }) => name },
    { title: "Pattern", cell: ({ pattern }) => <code>{pattern}</code> },
    { title: "Applies to", style: "detail", cell: (policy) => policy["apply-to"] },
    { title: "Settings", style: "detail", cell: ({ definition }) => <Arguments of={definition} /> },
    { title: "Priority", sort: "priority", style: "number detail", cell: ({ priority }) => priority },
    { title: "Actions", style: "actions", cell: actions },
  ];
  return (
    <Page
      title="Policies"
      about="Settings for every queue or exchange whose name matches. Of several that match, the highest priority applies."
      actions={
        <button class="primary" onClick={() => askForPolicy(vhost)}>
          New policy
        </button>
      }
    >
      <Listing
        address={path`policies/${vhost}`}
        noun="policy"
        columns={columns}
        hint="A policy can set a length limit, a time to live or a dead-letter exchange, with no change to any client."
      />
    </Page>
  );
}

function askForPolicy(vhost: string, policy?: Policy) {
  ask({
    title: policy ? `Edit “${policy.name}”` : "New policy",
    action: "Save",
    body: (
      <>
        <Field label="Name" name="name" initial={policy?.name} readOnly={!!policy} required />
        <Field label="Pattern" name="pattern" initial={policy?.pattern} placeholder="^orders\." required />
        <div class="pair">
          <Field label="Applies to" name="target" options={TARGETS} initial={policy?.["apply-to"]} />
          <Field label="Priority" name="priority" type="number" initial={`${policy?.priority ?? 0}`} />
        </div>
        <Field
          label="Settings"
          name="settings"
          rows={4}
          initial={policy && JSON.stringify(policy.definition, null, 2)}
          placeholder='{"max-length": 10000}'
          hint="Queue arguments without their x-, or alternate-exchange. They act at once, on waiting messages too."
          required
        />
      </>
    ),
    async run(values) {
      await put(path`policies/${vhost}/${values.text("name")}`, {
        pattern: values.text("pattern"),
        "apply-to": values.text("target"),
        priority: Number(values.text("priority")),
        definition: values.table("settings"),
      });
      return "Policy saved.";
    },
  });
}
