import { useEffect, useState } from "preact/hooks";
import { useStore } from "../store";
import { path, reasonOf, request, withQuery, type Query } from "./client";
import { isVisible } from "./load";
import type { Message } from "./types";

const RETRY_PAUSE = 3000;

export interface Tapped extends Message {
  topic: string | null;
  queues: string[];
  queue_count: number;
}

interface Catch {
  messages: Tapped[];
  sampled: boolean;
}

export interface TapState {
  isOpen?: boolean;
  isSampling?: boolean;
  error?: string;
}

/** Keeps a tap open while there is a query and the tab can be seen. */
export function useTap(vhost: string, query: Query | undefined, onMessages: (messages: Tapped[]) => void): TapState {
  const [state, setState] = useState<TapState>({});
  const address = useStore(isVisible) && query && withQuery(path`console/tap/${vhost}`, query);
  useEffect(() => {
    setState({});
    if (!address) return;
    const abort = new AbortController();
    let timer: number | undefined;
    const listen = async () => {
      try {
        for await (const line of lines(await request("GET", address, { signal: abort.signal }))) {
          const { messages, sampled } = JSON.parse(line) as Catch;
          setState({ isOpen: true, isSampling: sampled });
          if (messages.length) onMessages(messages);
        }
        throw new Error("The broker closed the tap.");
      } catch (error) {
        if (abort.signal.aborted) return;
        setState({ error: reasonOf(error) });
        timer = setTimeout(() => void listen(), RETRY_PAUSE);
      }
    };
    void listen();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [address]);
  return state;
}

async function* lines(response: Response) {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const complete = (rest + read.value).split("\n");
    rest = complete.pop() ?? "";
    yield* complete;
  }
}
