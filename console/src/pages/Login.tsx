import { logIn } from "../api/client";
import { Field, useForm } from "../components/Form";
import { Problem } from "../components/Notices";

export function Login() {
  const { onSubmit, isBusy, error } = useForm((values) => logIn(values.text("user"), values.text("password")));
  return (
    <main class="login">
      <form class="card stack" method="post" onSubmit={onSubmit}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> Trivium
        </h1>
        <Field label="User" name="user" autocomplete="username" required autofocus />
        <Field label="Password" name="password" type="password" autocomplete="current-password" required />
        <Problem error={error} />
        <button class="primary" disabled={isBusy}>
          Log in
        </button>
        <small class="muted">A new broker has the user guest, with the password guest, on its own machine only.</small>
      </form>
    </main>
  );
}
