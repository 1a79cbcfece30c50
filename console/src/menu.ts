// Every page, in the order of the menu.

import type { FunctionComponent } from "preact";
import type { Scope, Subject } from "./api/types";
import type { IconName } from "./components/Icon";
import { Connection } from "./pages/Connection";
import { Connections } from "./pages/Connections";
import { Definitions } from "./pages/Definitions";
import { Delayed } from "./pages/Delayed";
import { Exchange } from "./pages/Exchange";
import { Exchanges } from "./pages/Exchanges";
import { Explain } from "./pages/Explain";
import { FlowMap } from "./pages/FlowMap";
import { Overview } from "./pages/Overview";
import { Policies } from "./pages/Policies";
import { Queue } from "./pages/Queue";
import { Queues } from "./pages/Queues";
import { Session } from "./pages/Session";
import { Sessions } from "./pages/Sessions";
import { Topics } from "./pages/Topics";
import { User } from "./pages/User";
import { Users } from "./pages/Users";
import { Vhosts } from "./pages/Vhosts";

export interface PageEntry {
  page: IconName;
  title: string;
  All: FunctionComponent<Scope>;
  /** Shown instead when the address has a `name`. */
  One?: FunctionComponent<Subject>;
  /** The user needs one of these. */
  tags?: string[];
  /** It doesn't depend on the virtual host. */
  isGlobal?: boolean;
}

const administration = { tags: ["administrator"], isGlobal: true };

export const MENU: PageEntry[][] = [
  [
    { page: "overview", title: "Overview", All: Overview },
    { page: "map", title: "Map", All: FlowMap },
    { page: "topics", title: "Topics", All: Topics },
    { page: "explain", title: "Explain", All: Explain },
  ],
  [
    { page: "queues", title: "Queues", All: Queues, One: Queue },
    { page: "exchanges", title: "Exchanges", All: Exchanges, One: Exchange },
    { page: "connections", title: "Connections", All: Connections, One: Connection },
    { page: "sessions", title: "MQTT sessions", All: Sessions, One: Session },
    { page: "delayed", title: "Delayed", All: Delayed },
  ],
  [
    { page: "policies", title: "Policies", All: Policies, tags: ["policymaker", "administrator"] },
    { page: "users", title: "Users", All: Users, One: User, ...administration },
    { page: "vhosts", title: "Virtual hosts", All: Vhosts, ...administration },
    { page: "definitions", title: "Definitions", All: Definitions, ...administration },
  ],
];

export const PAGES = MENU.flat();
