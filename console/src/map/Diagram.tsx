import { useMemo } from "preact/hooks";
import { compact, count, exchangeName, rate } from "../format";
import { link } from "../router";
import { edgeId, pageOf, useRates, type Graph, type Node } from "./graph";
import { arrange, BOX, captionOf, shorten } from "./layout";

/** The diagram shrinks this far to fit the page, and scrolls beyond that. */
const LEAST_SCALE = 0.7;
const LABEL_CHARACTERS = 19;
/** What follows is random. */
const GENERATED = /^(stomp-subscription|amq\.gen)-.*/;

export function Diagram({ graph }: { graph: Graph }) {
  const shape = JSON.stringify([
    graph.nodes.map(({ id }) => id),
    graph.edges.map((edge) => [edgeId(edge), captionOf(edge)]),
  ]);
  const { width, height, corner, line } = useMemo(() => arrange(graph), [shape]);
  const rates = useRates(graph);
  return (
    <div class="scroll diagram">
      <svg
        viewBox={`0 0 ${width} ${height}`}
        style={{ maxWidth: `${width}px`, minWidth: `${width * LEAST_SCALE}px` }}
        aria-label="Map of message flows"
      >
        <marker
          id="arrow"
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="8"
          markerHeight="8"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0l8 4-8 4z" />
        </marker>
        {graph.edges.map((edge) => {
          const [{ x, y, path }, flow] = [line(edge), rates.get(edgeId(edge))];
          return (
            <g key={edgeId(edge)} class={`edge ${edge.kind} ${flow ? "flowing" : ""}`}>
              <title>{edge.key}</title>
              <path d={path} marker-end="url(#arrow)" />
              <text x={x} y={y - 6}>
                {captionOf(edge)}
              </text>
              <text x={x} y={y + 14} class="rate">
                {flow ? rate(flow) : ""}
              </text>
            </g>
          );
        })}
        {graph.nodes.map((node) => (
          <Box key={node.id} node={node} {...corner(node.id)} flow={rates.get(node.id)} />
        ))}
      </svg>
    </div>
  );
}

function Box({ node, x, y, flow }: { node: Node; x: number; y: number; flow?: number }) {
  const { kind, detail, folded, ready } = node;
  const isClient = pageOf(node) === "connection";
  const label = folded ? `${count(folded)} more` : exchangeName(node.label);
  const note = folded
    ? `${kind}s`
    : isClient
      ? `${detail.toUpperCase()} ${kind}`
      : kind === "queue"
        ? detail
        : `${detail} exchange`;
  const figure = ready ? `${compact(ready)} ready` : flow ? rate(flow) : "";
  const href = folded ? link(`${pageOf(node)}s`) : link("map", { focus: `${pageOf(node)}:${node.name}` });
  return (
    <a
      href={href}
      class={`node ${kind} ${isClient ? detail : ""} ${node.is_match ? "match" : ""} ${folded ? "folded" : ""}`}
      aria-label={`${kind} ${label}`}
    >
      <title>{label}</title>
      <g transform={`translate(${x} ${y})`}>
        <rect {...BOX} rx={kind === "exchange" ? 18 : 7} />
        <text x="12" y="21" class="label">
          {shorten(label.replace(GENERATED, "$1"), LABEL_CHARACTERS)}
        </text>
        <text x="12" y="38">
          {shorten(note, figure ? 16 : 26)}
        </text>
        <text x={BOX.width - 11} y="38" class={ready ? "figure backlog" : "figure"}>
          {figure}
        </text>
      </g>
    </a>
  );
}
