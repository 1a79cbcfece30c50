import { useEffect } from "preact/hooks";
import { path, remove } from "../api/client";
import { useSnapshot } from "../api/load";
import type * as api from "../api/types";
import { ask, Destructive } from "../components/Dialog";
import { Page } from "../components/Layout";
import { Notice } from "../components/Notices";
import { go } from "../router";
import { useStore } from "../store";
import { Permissions } from "./Permissions";
import { freshSecret, LoginFields, saveUser, Tags } from "./Users";

export function User({ vhost, name }: api.Subject) {
  const address = path`users/${name}`;
  const { data: user, error } = useSnapshot<api.User>(address);
  const secret = useStore(freshSecret);
  useEffect(() => () => freshSecret.set(undefined), []);
  if (!user) return <Page title={name} parent="users" error={error} />;

  const edit = () =>
    ask({
      title: `Edit “${name}”`,
      action: "Save",
      body: <LoginFields tags={user.tags} hint="Leave it empty to keep the present one." />,
      run: (values) => saveUser(name, values).then(() => "User saved."),
    });
  const actions = (
    <>
      <button onClick={edit}>Change password or tags</button>
      <Destructive
        action="Delete user"
        what={`“${name}”`}
        consequence="Its permissions go with it, and its connections are closed."
        run={() => remove(address).then(() => go("users"))}
        done="User deleted."
      />
    </>
  );
  return (
    <Page title={name} parent="users" error={error} about={<Tags {...user} />} actions={actions}>
      {secret && (
        <Notice tone="good">
          Copy its secret now, for it can't be shown again: <code class="secret">{secret}</code>
        </Notice>
      )}
      <Permissions kind="permissions" user={name} vhost={vhost} />
      <Permissions kind="topic-permissions" user={name} vhost={vhost} />
    </Page>
  );
}
