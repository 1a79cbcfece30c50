// The map's data, and the rates that two readings of it give.

import { useMemo, useRef } from "preact/hooks";

/** Rates are means over about this many milliseconds. */
const WINDOW = 5000;

export interface Node {
  id: string;
  kind: "publisher" | "exchange" | "queue" | "consumer";
  /** What the API calls it. */
  name: string;
  label: string;
  /** A client's protocol, an exchange's type, or a queue's role. */
  detail: string;
  count: number;
  ready: number;
  is_match: boolean;
  /** How many it stands for, if it is the rest of its kind. */
  folded: number;
}

export interface Edge {
  from: string;
  to: string;
  kind: "publish" | "binding" | "alternate" | "dead-letter" | "consume";
  key: string;
  /** How many bindings it stands for. */
  bindings: number;
  count: number | null;
}

export interface Graph {
  time: number;
  nodes: Node[];
  edges: Edge[];
}

export const edgeId = ({ from, to, kind }: Edge) => JSON.stringify([from, to, kind]);

export const pageOf = ({ kind }: Node) => (kind === "queue" || kind === "exchange" ? kind : "connection");

/** Messages a second, by the id of a node or an edge. */
export function useRates(graph: Graph) {
  const readings = useRef<{ time: number; counts: Map<string, number | null> }[]>([]);
  return useMemo(() => {
    // What a folded node counts changes with its members, and so do its edges.
    const shape = JSON.stringify(graph.nodes.map(({ id, folded }) => [id, folded]));
    const folded = new Set(graph.nodes.filter((node) => node.folded).map(({ id }) => id));
    const parts = [
      ...graph.nodes.map(({ id, count }) => ({ id, count, ends: [id] })),
      ...graph.edges.map((edge) => ({ id: edgeId(edge), count: edge.count, ends: [edge.from, edge.to] })),
    ].map((part) => ({ ...part, series: part.ends.some((end) => folded.has(end)) ? part.id + shape : part.id }));

    const earlier = readings.current.filter(
      ({ time }, index, all) => time > graph.time - WINDOW || index === all.length - 1,
    );
    readings.current = [
      ...earlier,
      { time: graph.time, counts: new Map(parts.map(({ series, count }) => [series, count])) },
    ];

    const rates = new Map<string, number>();
    for (const { id, series, count } of parts) {
      const start = earlier.find(({ time, counts }) => time < graph.time && typeof counts.get(series) === "number");
      if (start && count !== null)
        rates.set(id, Math.max(((count - start.counts.get(series)!) * 1000) / (graph.time - start.time), 0));
    }
    return rates;
  }, [graph]);
}
