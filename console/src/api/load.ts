// Hooks that keep a component's data current, while its tab can be seen.

import { useLayoutEffect, useState } from "preact/hooks";
import { Store, useStore } from "../store";
import { call, reasonOf } from "./client";

const [SHORTEST_PAUSE, LONGEST_PAUSE] = [2000, 15_000];
/** The pause is this many times what an answer took, so a large or busy broker is asked less often. */
const PAUSE_FACTOR = 200;

export const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

const changes = new Store(0);
/** Loads everything on the page again. */
export const refresh = () => changes.set(changes.value + 1);

/** The quickest answer so far, which is taken for the network's share of each. */
let roundTrip = Infinity;

export interface Loaded<T> {
  /** The last answer. It stays while the next is on its way, and if that fails. */
  data?: T;
  error?: string;
  /** The API's name for the error. */
  cause?: unknown;
}

function useAnswer<T>(address: string | undefined, repeats: boolean): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  const [version, isWanted] = [useStore(changes), useStore(isVisible) || !repeats];
  useLayoutEffect(() => {
    if (address === undefined || !isWanted) return;
    const abort = new AbortController();
    let timer: number | undefined;
    let tookBefore = 0;
    const ask = async () => {
      const start = performance.now();
      const outcome = await call<T>("GET", address, { signal: abort.signal }).then(
        (data): Loaded<T> => ({ data }),
        (error): Loaded<T> => ({ error: reasonOf(error), cause: (error as Error).cause }),
      );
      if (abort.signal.aborted) return;
      setLoaded(({ data }) => ({ data, ...outcome }));
      const took = performance.now() - start;
      if (!outcome.error) roundTrip = Math.min(roundTrip, took);
      // One slow answer is chance, and two are a trend.
      const effort = Math.min(took, tookBefore) - roundTrip;
      const pause = Math.min(Math.max(effort * PAUSE_FACTOR, SHORTEST_PAUSE), LONGEST_PAUSE);
      tookBefore = took;
      if (repeats || outcome.error) timer = setTimeout(() => void ask(), pause);
    };
    void ask();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [address, version, isWanted, repeats]);
  return address === undefined ? {} : loaded;
}

/** Asks again and again. */
export const useLive = <T>(address: string | undefined) => useAnswer<T>(address, true);

/** Asks once, and after each `refresh`. */
export const useSnapshot = <T>(address: string | undefined) => useAnswer<T>(address, false);
