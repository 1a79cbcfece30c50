import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the components, which follow it through `useStore`. */
export class Store<T> {
  readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T) {
    this.value = value;
    this.listeners.forEach((listener) => listener(value));
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, notice] = useState(store.value);
  useLayoutEffect(() => {
    store.listeners.add(notice);
    notice(store.value);
    return () => void store.listeners.delete(notice);
  }, [store]);
  return store.value;
}
