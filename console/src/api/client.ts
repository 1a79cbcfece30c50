// Calls to the broker's HTTP API.

import { Store } from "../store";

export type Query = Record<string, string | number | boolean | undefined>;

/** Stands in for the password, which is never kept. It lasts as long as the tab. */
export const token = new Store(sessionStorage.getItem("token"));
token.listeners.add((value) => (value ? sessionStorage.setItem("token", value) : sessionStorage.removeItem("token")));

/** A template for a path under /api, in which each name becomes exactly one segment. */
export function path(parts: TemplateStringsArray, ...names: string[]) {
  return String.raw(parts, ...names.map((name) => encodeURIComponent(name)));
}

export function withQuery(address: string, query: Query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length ? `${address}?${new URLSearchParams(given.map(([key, value]) => [key, `${value}`]))}` : address;
}

export const reasonOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

interface Refusal {
  error?: string;
  reason?: string;
  problems?: string[];
}

interface Options {
  /** JSON text, or what is to become that. */
  body?: object | string;
  signal?: AbortSignal;
  authorization?: string;
}

/** Unless the answer is a success, throws the broker's reason, with its name for the error as the cause. */
export async function request(method: string, address: string, { body, signal, authorization }: Options = {}) {
  // A browser would resolve such a segment, and so act on something else.
  if (/\/\.\.?(\/|\?|$)/.test(address)) throw new Error("A browser can't address the names “.” and “..”.");
  const response = await fetch(`api/${address}`, {
    method,
    signal,
    // This also keeps the browser from asking for a password itself.
    credentials: "omit",
    cache: "no-store",
    headers: { authorization: authorization ?? `Bearer ${token.value}`, "content-type": "application/json" },
    body: typeof body === "object" ? JSON.stringify(body) : body,
  }).catch(() => Promise.reject(new Error("The broker can't be reached.")));
  if (response.ok) return response;

  const { error, reason, problems } = (await response.json().catch(() => ({}))) as Refusal;
  // With an s, it is a user who lacks a permission.
  if (error === "not_authorized") token.set(null);
  throw new Error(problems?.join("\n") ?? reason ?? `The broker answered with ${response.status}.`, { cause: error });
}

export async function call<T = undefined>(method: string, address: string, options?: Options) {
  const text = await (await request(method, address, options)).text();
  return (text ? JSON.parse(text) : undefined) as T;
}

export const put = <T = undefined>(address: string, body: object) => call<T>("PUT", address, { body });
export const post = <T = undefined>(address: string, body: object | string) => call<T>("POST", address, { body });
export const remove = (address: string) => call("DELETE", address);

export async function logIn(user: string, password: string) {
  const authorization = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
  const answer = await call<{ token: string | null }>("POST", "console/login", { authorization });
  // A JWT, given as the password, is its own token.
  token.set(answer.token ?? password);
}

export async function logOut() {
  await Promise.allSettled([remove("console/login")]);
  token.set(null);
}
