// The nodes of a cluster. A single node shows none of this.

import { useLive, useSnapshot } from "../api/load";
import { Badge } from "../components/Labels";
import { Card } from "../components/Layout";
import { LongTable, type Column } from "../components/Table";
import { bytes, count, duration } from "../format";

interface Node {
  name: string;
  state: "running" | "catching up" | "leaving" | "down";
  leads: number;
  // One that is down has none of these.
  sockets_used?: number;
  mem_used?: number;
  disk_free?: number;
  uptime?: number;
}

/** A single node gives the cluster its own name, which has a host in it. */
export const useIsCluster = () => useSnapshot<{ name: string }>("cluster-name").data?.name.includes("@") === false;

/** Adds a second column, for the node, in a cluster. */
export function useNodeColumn<T extends { node: string }>(columns: Column<T>[]) {
  const column: Column<T> = { title: "Node", sort: "node", style: "detail", cell: ({ node }) => node };
  return useIsCluster() ? columns.toSpliced(1, 0, column) : columns;
}

const TONES = { running: "good", "catching up": "warning", leaving: "warning", down: "bad" };

const COLUMNS: Column<Node>[] = [
  { title: "Node", cell: ({ name }) => name },
  { title: "State", cell: ({ state }) => <Badge tone={TONES[state]}>{state}</Badge> },
  { title: "Groups led", style: "number detail", cell: ({ leads }) => count(leads) },
  { title: "Connections", style: "number detail", cell: ({ sockets_used }) => count(sockets_used) },
  { title: "Memory", style: "number detail", cell: ({ mem_used }) => (mem_used ? bytes(mem_used) : "–") },
  { title: "Free disk", style: "number detail", cell: ({ disk_free }) => (disk_free ? bytes(disk_free) : "–") },
  { title: "Up for", style: "number detail", cell: ({ uptime }) => (uptime ? duration(uptime) : "–") },
];

export function Nodes() {
  return (
    <Card title="Nodes">
      <LongTable columns={COLUMNS} rows={useLive<Node[]>("nodes").data} empty={null} />
    </Card>
  );
}
