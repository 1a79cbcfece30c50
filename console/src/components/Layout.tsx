// What pages are laid out with.

import type { ComponentChildren } from "preact";
import type { Table } from "../api/types";
import { plain } from "../format";
import { link } from "../router";
import { Problem } from "./Notices";

interface Section {
  title: string;
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

/** `parent` is the page of the list that this one belongs to. */
export function Page(props: Section & { parent?: string; error?: string }) {
  const { title, about, actions, parent, error, children } = props;
  return (
    <>
      <header class="heading">
        <div class="grow">
          {parent && (
            <a class="parent" href={link(parent)}>
              All {parent}
            </a>
          )}
          <h1>{title}</h1>
          {about && <p class="muted">{about}</p>}
        </div>
        <div class="row">{actions}</div>
      </header>
      <Problem error={error} />
      {children}
    </>
  );
}

export function Card({ title, about, actions, children }: Section) {
  return (
    <section class="card" aria-label={title}>
      <header class="row">
        <h2>{title}</h2>
        <span class="muted grow">{about}</span>
        {actions}
      </header>
      {children}
    </section>
  );
}

/** Headline figures, by their names. */
export function Figures({ of }: { of: Record<string, string> }) {
  return <Terms style="figures" entries={Object.entries(of)} />;
}

/** Names and their values, as a list. Those without a value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <Terms style="facts" entries={Object.entries(of).filter(([, value]) => value !== undefined && value !== null)} />
  );
}

/** A table of arguments or headers, for `Facts`. */
export function asFacts(table: Table = {}) {
  return Object.fromEntries(Object.entries(table).map(([name, value]) => [name, <code>{plain(value)}</code>]));
}

function Terms({ style, entries }: { style: string; entries: [string, ComponentChildren][] }) {
  return (
    <dl class={style}>
      {entries.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
