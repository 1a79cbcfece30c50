import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { time } from "../format";
import { Card } from "./Layout";

const HEIGHT = 160;
/** These greys suit both themes, so that a canvas needn't be drawn again when the theme changes. */
const AXIS = { stroke: "#7c8496", font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
const GRID = { stroke: "#7c849626", width: 1 };
const TIME_STEPS = [1, 5, 10, 30, 60, 120, 300, 600, 1200, 1800].map((seconds) => seconds * 1000);
const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

interface Props {
  title: string;
  about?: string;
  /** In milliseconds. */
  times: number[];
  /** `colour` names a property of the style sheet. */
  lines: { label: string; colour: string; values: number[] }[];
  format: (value: number) => string;
  isBytes?: boolean;
}

export function Chart({ title, about, times, lines, format, isBytes }: Props) {
  const [box, plot] = [useRef<HTMLDivElement>(null), useRef<uPlot>(null)];
  const [pointed, setPointed] = useState<number | null>(null);

  useLayoutEffect(() => {
    const element = box.current!;
    const size = () => ({ width: element.clientWidth, height: HEIGHT });
    const series = lines.map(({ colour }) => {
      const stroke = getComputedStyle(element).getPropertyValue(colour);
      return { stroke, fill: lines.length > 2 ? undefined : `${stroke}14`, width: 1.75, points: { show: false } };
    });
    const options: uPlot.Options = {
      ...size(),
      ms: 1,
      padding: [10, 26, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: { y: { range: (_, _least, most) => [0, Math.max(most * 1.15, 4)] } },
      series: [{}, ...series],
      axes: [
        {
          ...AXIS,
          size: 28,
          space: 64,
          incrs: TIME_STEPS,
          grid: { show: false },
          values: (_, ticks) => ticks.map(time),
        },
        {
          ...AXIS,
          size: isBytes ? 64 : 48,
          grid: GRID,
          values: (_, ticks) => ticks.map(format),
          ...(isBytes && { incrs: POWERS_OF_TWO }),
        },
      ],
      hooks: { setCursor: [({ cursor }) => setPointed(cursor.idx ?? null)] },
    };
    const chart = (plot.current = new uPlot(options, [[], ...lines.map(() => [])], element));
    const observer = new ResizeObserver(() => chart.setSize(size()));
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [lines.map(({ label }) => label).join()]);
  useLayoutEffect(() => plot.current?.setData([times, ...lines.map(({ values }) => values)]), [times, lines]);

  return (
    <Card title={title} about={pointed === null ? about : time(times[pointed] ?? 0)}>
      <ul class="legend">
        {lines.map(({ label, colour, values }) => (
          <li>
            <i style={{ background: `var(${colour})` }} /> {label} <b>{format(values.at(pointed ?? -1) ?? 0)}</b>
          </li>
        ))}
      </ul>
      <div class="chart" ref={box} aria-hidden="true" />
    </Card>
  );
}
