// The frame around every page: the menu, the virtual host and the user.

import type { FunctionComponent } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { logOut } from "./api/client";
import { useSnapshot } from "./api/load";
import type { Me, Scope } from "./api/types";
import { Dialogs } from "./components/Dialog";
import { Icon } from "./components/Icon";
import { Empty, Problem } from "./components/Notices";
import { Toasts } from "./components/Toasts";
import { MENU, PAGES, type PageEntry } from "./menu";
import { go, link, usePlace } from "./router";
import { switchTheme } from "./theme";

export function Shell() {
  const [me, vhosts] = [useSnapshot<Me>("whoami"), useSnapshot<{ name: string }[]>("vhosts?columns=name")];
  if (!me.data || !vhosts.data) return <Problem error={me.error ?? vhosts.error} />;
  return <Frame me={me.data} vhosts={vhosts.data.map(({ name }) => name)} />;
}

function Frame({ me, vhosts }: { me: Me; vhosts: string[] }) {
  const { page, params } = usePlace();
  const vhost = [params.vhost, "/", vhosts[0]].find((name) => name && vhosts.includes(name)) ?? "";
  const [isMenuOpen, setMenuOpen] = useState(false);
  const isAllowed = ({ tags }: PageEntry) => !tags || tags.some((tag) => me.tags.includes(tag));
  const entry = PAGES.find((entry) => entry.page === page && isAllowed(entry));

  const main = useRef<HTMLElement>(null);
  const view = JSON.stringify([page, vhost, params.name]);
  useEffect(() => {
    document.title = [params.name, entry?.title, "Trivium"].filter(Boolean).join(" · ");
    setMenuOpen(false);
    // The keyboard carries on from the start of the new page, as it would after a load.
    if (!main.current?.contains(document.activeElement)) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [view]);

  return (
    <div class="shell">
      <aside class={isMenuOpen ? "sidebar open" : "sidebar"}>
        <div class="brand">
          <img src="icon.svg" alt="" /> Trivium
          <button
            class="quiet menu"
            aria-label="Menu"
            aria-expanded={isMenuOpen}
            onClick={() => setMenuOpen(!isMenuOpen)}
          >
            <Icon name="menu" />
          </button>
        </div>
        <label class="field vhost">
          Virtual host
          <select value={vhost} onChange={(event) => go(page, { vhost: event.currentTarget.value })}>
            {vhosts.map((name) => (
              <option key={name} value={name}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <nav aria-label="Pages">
          {MENU.map((group) => group.filter(isAllowed))
            .filter((group) => group.length)
            .map((group) => (
              <div>
                {group.map((item) => (
                  <a href={link(item.page)} aria-current={item === entry ? "page" : undefined}>
                    <Icon name={item.page} /> {item.title}
                  </a>
                ))}
              </div>
            ))}
        </nav>
        <footer>
          <span class="grow clip">{me.name}</span>
          <button class="quiet" title="Switch theme" onClick={switchTheme}>
            <Icon name="theme" />
          </button>
          <button class="quiet" title="Log out" onClick={() => void logOut()}>
            <Icon name="exit" />
          </button>
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        <Content key={view} entry={entry} name={params.name} scope={{ vhost, me }} />
      </main>
      <Dialogs />
      <Toasts />
    </div>
  );
}

const Content: FunctionComponent<{ entry?: PageEntry; name?: string; scope: Scope }> = ({ entry, name, scope }) => {
  if (!entry) return <Empty title="There is no such page">Or your user lacks the tag for it.</Empty>;
  if (!scope.vhost && !entry.isGlobal) {
    return (
      <Empty title="No virtual host is open to you">An administrator can give your user permissions in one.</Empty>
    );
  }
  return entry.One && name !== undefined ? <entry.One {...scope} name={name} /> : <entry.All {...scope} />;
};
