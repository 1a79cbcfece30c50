const circle = (x: number, y: number, r: number) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

/** Strokes on a square of 20. */
const STROKES = {
  overview: "M2 11h3.5l2.5-7 4 12 2.5-5H18",
  map: `${circle(4, 10, 2)}${circle(16, 4.5, 2)}${circle(16, 15.5, 2)}M6 10c5 0 3-5.5 8-5.5M6 10c5 0 3 5.5 8 5.5`,
  topics: "M3 4h9M6 4v12h11M6 10h9",
  explain: `${circle(9, 9, 5.5)}M13 13l4.5 4.5`,
  queues: "M2.5 6h15v8h-15zM10 6v8M13.75 6v8",
  exchanges: "M10 2.5l7.5 7.5-7.5 7.5L2.5 10z",
  connections: "M3 7h13l-3-3M17 13H4l3 3",
  sessions: `${circle(4.5, 15.5, 1)}M4 9.5a6.5 6.5 0 0 1 6.5 6.5M4 4a12 12 0 0 1 12 12`,
  delayed: `${circle(10, 10, 7)}M10 6v4l3 2`,
  policies: `M3 6h7m4 0h3M3 14h3m4 0h7${circle(12, 6, 2)}${circle(8, 14, 2)}`,
  users: `${circle(10, 6.5, 3.2)}M4 17c0-6 12-6 12 0`,
  vhosts: "M10 3l7.5 4.5L10 12 2.5 7.5zM2.5 12l7.5 4.5 7.5-4.5",
  definitions: "M5 2.5h6.5L15.5 7v10.5H5zM11 2.5V7h4.5",
  theme: `${circle(10, 10, 7)}M10 3v14M10 7h6M10 10h7M10 13h6`,
  exit: "M8 3H4v14h4M8 10h9l-3-3m3 3l-3 3",
  menu: "M3 5h14M3 10h14M3 15h14",
  chevron: "M8 5l5 5-5 5",
  good: `${circle(10, 10, 7.5)}M6.5 10l2.5 2.5 4.5-5`,
  warning: "M10 3l8 14H2zM10 8.5v3.5M10 14.4v.1",
};

export type IconName = keyof typeof STROKES;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={STROKES[name]} />
    </svg>
  );
}
