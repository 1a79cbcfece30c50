import { path, put, request } from "../api/client";
import type { User } from "../api/types";
import { ask } from "../components/Dialog";
import { Check, Field, type Values } from "../components/Form";
import { Badge, Named } from "../components/Labels";
import { Page } from "../components/Layout";
import { Listing } from "../components/Listing";
import type { Column } from "../components/Table";
import { go } from "../router";
import { Store } from "../store";

const TAGS = ["management", "policymaker", "monitoring", "administrator"];

/** A generated password, which its user's page shows once. */
export const freshSecret = new Store<string | undefined>(undefined);

export function Tags({ tags }: User) {
  return (
    <span class="badges">
      {tags.map((tag) => (
        <Badge tone="accent">{tag}</Badge>
      ))}
    </span>
  );
}

const COLUMNS: Column<User>[] = [
  { title: "Name", sort: "name", cell: ({ name }) => <Named kind="user" name={name} /> },
  { title: "Tags", cell: Tags },
];

export function Users() {
  return (
    <Page
      title="Users"
      about="The same users log in over every protocol. Choose one to see its permissions."
      actions={
        <button class="primary" onClick={askForUser}>
          New user
        </button>
      }
    >
      <Listing address="users" noun="user" columns={COLUMNS} />
    </Page>
  );
}

export function LoginFields({ tags, hint }: { tags: string[]; hint: string }) {
  return (
    <>
      <Field label="Password" name="password" type="password" autocomplete="new-password" hint={hint} />
      <Check label="Generate a secret instead, as suits a device" name="generate" />
      <fieldset class="row">
        <legend>Tags, which only the console and the API need</legend>
        {[...new Set([...TAGS, ...tags])].map((tag) => (
          <Check label={tag} name="tags" value={tag} initial={tags.includes(tag)} />
        ))}
      </fieldset>
    </>
  );
}

/** `otherwise` is sent if the fields ask for no new password. */
export async function saveUser(name: string, values: Values, otherwise: object = {}) {
  const password = values.text("password");
  const secret = values.flag("generate") ? { generate_password: true } : password ? { password } : otherwise;
  const answer = await put<{ password: string } | undefined>(path`users/${name}`, {
    tags: values.all("tags"),
    ...secret,
  });
  freshSecret.set(answer?.password);
}

function askForUser() {
  ask({
    title: "New user",
    action: "Create",
    body: (
      <>
        <Field label="Name" name="name" required />
        <LoginFields tags={[]} hint="Without one, the user can log in only by certificate." />
      </>
    ),
    async run(values) {
      const name = values.text("name");
      // The same request would replace a user's password and tags.
      if (await request("GET", path`users/${name}`).catch(() => false))
        throw new Error("There is a user of that name already.");
      await saveUser(name, values, { password_hash: "" });
      go("users", { name });
      return "User created.";
    },
  });
}
