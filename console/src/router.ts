// The address is `#/PAGE?PARAMETERS`. It holds all that a view depends on, so any view can be linked to.

import { withQuery, type Query } from "./api/client";
import { Store, useStore } from "./store";

function readPlace() {
  const [, page, query] = /^#\/(\w+)\??(.*)/.exec(location.hash) ?? [];
  const params: Partial<Record<string, string>> = Object.fromEntries(new URLSearchParams(query));
  return { page: page ?? "overview", params };
}

const place = new Store(readPlace());
addEventListener("hashchange", () => place.set(readPlace()));

export const usePlace = () => useStore(place);

/** The address of a page, in the virtual host that is being shown unless the parameters name another. */
export function link(page: string, params: Query = {}) {
  return withQuery(`#/${page}`, { vhost: place.value.params.vhost, ...params });
}

export function go(page: string, params?: Query) {
  location.hash = link(page, params);
}

/** Changes the parameters of this page without adding to the browser's history. */
export function adjust(params: Query) {
  history.replaceState(null, "", link(place.value.page, { ...place.value.params, ...params }));
  place.set(readPlace());
}
