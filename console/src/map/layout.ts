// Where the map's boxes and lines go.

import { Graph as Dagre, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from "@dagrejs/dagre";
import { counted } from "../format";
import { edgeId, type Edge, type Graph } from "./graph";

export const BOX = { width: 164, height: 50 };
const CAPTION_CHARACTERS = 30;
const CHARACTER_WIDTH = 6.1;

export function shorten(text: string, most: number) {
  const characters = [...text];
  // Names that begin alike differ at their end.
  const tail = Math.floor(most * 0.4);
  return characters.length <= most
    ? text
    : `${characters.slice(0, most - tail - 1).join("")}…${characters.slice(-tail).join("")}`;
}

export function captionOf({ kind, key, bindings }: Edge) {
  if (kind === "dead-letter" || kind === "alternate") return kind === "alternate" ? "alternate" : "dead letters";
  return bindings > 1 ? counted(bindings, "binding") : shorten(key, CAPTION_CHARACTERS);
}

export function arrange({ nodes, edges }: Graph) {
  const graph = new Dagre<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 22, edgesep: 14, ranksep: 54, marginx: 16, marginy: 24 });
  nodes.forEach(({ id }) => graph.setNode(id, { ...BOX }));
  for (const edge of edges) {
    const width = Math.max(captionOf(edge).length * CHARACTER_WIDTH, 34);
    graph.setEdge(edge.from, edge.to, { width, height: 30, labelpos: "c" }, edgeId(edge));
  }
  layout(graph);

  const columnWidths = new Map<number, number>();
  for (const { x = 0, width = 0 } of [
    ...graph.nodes().map((id) => graph.node(id)),
    ...graph.edges().map((id) => graph.edge(id)),
  ]) {
    columnWidths.set(x, Math.max(width, columnWidths.get(x) ?? 0));
  }
  const corner = (id: string) => {
    const { x = 0, y = 0 } = graph.node(id);
    return { x: x - BOX.width / 2, y: y - BOX.height / 2 };
  };
  const line = (edge: Edge) => {
    const { points = [], x = 0, y = 0 } = graph.edge(edge.from, edge.to, edgeId(edge));
    const [from, to] = [corner(edge.from), corner(edge.to)];
    const direction = to.x < from.x ? -1 : 1;
    const side = (box: Point, isRight: boolean) => ({
      x: box.x + (isRight ? BOX.width : 0),
      y: box.y + BOX.height / 2,
    });
    // A line runs level through each column of captions or boxes, so that it crosses none of them.
    const between = points.slice(1, -1).flatMap((point) => {
      const reach = (direction * (columnWidths.get(point.x) ?? 0)) / 2;
      return [
        { x: point.x - reach, y: point.y },
        { x: point.x + reach, y: point.y },
      ];
    });
    return { x, y, path: curve([side(from, direction > 0), ...between, side(to, direction < 0)]) };
  };
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, corner, line };
}

/** Leaves and meets each point level. */
function curve(points: Point[]) {
  return points
    .map(({ x, y }, index) => {
      const last = points[index - 1];
      return last ? `C${(last.x + x) / 2} ${last.y} ${(last.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
    })
    .join("");
}
