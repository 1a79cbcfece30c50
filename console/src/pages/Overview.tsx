import { useState } from "preact/hooks";
import { path } from "../api/client";
import { useLive } from "../api/load";
import type { Scope } from "../api/types";
import { Chart } from "../components/Chart";
import { Choice } from "../components/Controls";
import { Figures, Page } from "../components/Layout";
import { Empty } from "../components/Notices";
import { bytes, compact, count, rate } from "../format";
import { Attention, type Findings } from "./Attention";
import { Nodes, useIsCluster } from "./Nodes";

const PROTOCOLS = ["amqp", "mqtt", "stomp", "http"] as const;
/** A rate is the mean over at least this many milliseconds, which evens out a client's bursts. */
const RATE_WINDOW = 3000;

type ByProtocol = Record<(typeof PROTOCOLS)[number], number>;

interface Sample {
  time: number;
  published: ByProtocol;
  delivered: ByProtocol;
  messages: number;
  delayed: number;
  queues: number;
  connections: number;
  memory: number;
  disk_free: number;
}

export function Overview({ vhost, me }: Scope) {
  const [seconds, setSeconds] = useState(300);
  const mayMonitor = me.tags.includes("monitoring") || me.tags.includes("administrator");
  const history = useLive<{ samples: Sample[] }>(mayMonitor ? `console/history?seconds=${seconds}` : undefined);
  const findings = useLive<Findings>(path`console/attention/${vhost}`);
  const isCluster = useIsCluster();
  const samples = history.data?.samples;
  return (
    <Page
      title="Overview"
      about="Figures are for the whole broker, and notices for this virtual host."
      error={history.error ?? findings.error}
      actions={
        mayMonitor && (
          <Choice label="Period" options={{ "5 minutes": 300, "1 hour": 3600 }} value={seconds} onChange={setSeconds} />
        )
      }
    >
      {samples && <Headlines samples={samples} />}
      {findings.data && <Attention {...findings.data} />}
      {isCluster && mayMonitor && <Nodes />}
      {samples && <Charts samples={samples} isCluster={isCluster} />}
      {!mayMonitor && (
        <Empty title="The charts are of the whole broker">Your user needs the tag “monitoring” to see them.</Empty>
      )}
    </Page>
  );
}

function rates(samples: Sample[], counter: (sample: Sample) => number) {
  return samples.map((sample, index) => {
    // The oldest samples have nothing before them, and borrow the first window.
    const start = samples.findLast(({ time }) => time <= sample.time - RATE_WINDOW) ?? samples[0]!;
    const end = index ? sample : (samples[1] ?? sample);
    return ((counter(end) - counter(start)) * 1000) / (end.time - start.time || 1);
  });
}

function Headlines({ samples }: { samples: Sample[] }) {
  const latest = samples.at(-1)!;
  const total = (flow: "published" | "delivered") =>
    rate(rates(samples, (sample) => Object.values(sample[flow]).reduce((a, b) => a + b)).at(-1));
  const figures = {
    Published: total("published"),
    Delivered: total("delivered"),
    Backlog: count(latest.messages),
    Queues: count(latest.queues),
    Connections: count(latest.connections),
  };
  return <Figures of={figures} />;
}

function Charts({ samples, isCluster }: { samples: Sample[]; isCluster: boolean }) {
  const place = isCluster ? "on this node" : undefined;
  const times = samples.map(({ time }) => time);
  const byProtocol = (flow: "published" | "delivered") =>
    PROTOCOLS.filter((name) => name !== "http" || samples.at(-1)?.[flow].http).map((name) => ({
      label: name.toUpperCase(),
      colour: `--${name}`,
      values: rates(samples, (sample) => sample[flow][name]),
    }));
  const line = (label: string, field: "messages" | "delayed" | "memory" | "disk_free", colour = "--line") => ({
    label,
    colour,
    values: samples.map((sample) => sample[field]),
  });
  return (
    <>
      <div class="columns">
        <Chart
          title="Published"
          about="messages a second"
          times={times}
          lines={byProtocol("published")}
          format={compact}
        />
        <Chart
          title="Delivered"
          about="messages a second"
          times={times}
          lines={byProtocol("delivered")}
          format={compact}
        />
      </div>
      <div class="columns narrow">
        <Chart
          title="Backlog"
          times={times}
          lines={[line("In queues", "messages"), line("Delayed", "delayed", "--http")]}
          format={compact}
        />
        <Chart title="Memory" about={place} times={times} lines={[line("In use", "memory")]} format={bytes} isBytes />
        <Chart title="Disk" about={place} times={times} lines={[line("Free", "disk_free")]} format={bytes} isBytes />
      </div>
    </>
  );
}
