import { render } from "preact";
import { token } from "./api/client";
import { Login } from "./pages/Login";
import { Shell } from "./Shell";
import { useStore } from "./store";
import { restoreTheme } from "./theme";

function Console() {
  return useStore(token) ? <Shell /> : <Login />;
}

restoreTheme();
render(<Console />, document.body);
