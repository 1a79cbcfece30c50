import { path, put, remove } from "../api/client";
import { ask, Destructive } from "../components/Dialog";
import { Field } from "../components/Form";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";
import { count } from "../format";
import { link } from "../router";

interface Vhost {
  name: string;
  description: string;
  messages: number;
}

const COLUMNS: Column<Vhost>[] = [
  {
    title: "Name",
    sort: "name",
    cell: ({ name }) => (
      <a class="name" href={link("queues", { vhost: name })}>
        {name}
      </a>
    ),
  },
  { title: "Description", style: "detail", cell: ({ description }) => description },
  { title: "Messages", sort: "messages", style: "number", cell: ({ messages }) => count(messages) },
  {
    title: "Actions",
    style: "actions",
    cell: ({ name }) => (
      <Destructive
        isInRow
        action="Delete"
        what={`the virtual host “${name}”`}
        consequence="This deletes all its queues, messages, exchanges, policies and permissions, and closes its connections."
        run={() => remove(path`vhosts/${name}`)}
        done="Virtual host deleted."
      />
    ),
  },
];

export function Vhosts() {
  return (
    <Page
      title="Virtual hosts"
      about="Each has queues, exchanges, topics and permissions of its own."
      actions={
        <button class="primary" onClick={askForVhost}>
          New virtual host
        </button>
      }
    >
      <Listing
        address="vhosts"
        noun="virtual host"
        columns={COLUMNS}
        hint="No client can connect until there is one."
      />
    </Page>
  );
}

function askForVhost() {
  ask({
    title: "New virtual host",
    action: "Create",
    body: (
      <>
        <Field label="Name" name="name" required />
        <Field label="Description" name="description" />
      </>
    ),
    async run(values) {
      await put(path`vhosts/${values.text("name")}`, { description: values.text("description") });
      return "Virtual host created.";
    },
  });
}
