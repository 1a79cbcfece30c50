import { useRef, useState } from "preact/hooks";
import type { Query } from "../api/client";
import { useTap, type Tapped } from "../api/tap";
import { Badge, Named } from "../components/Labels";
import { Card } from "../components/Layout";
import { Empty, Problem, TapStatus } from "../components/Notices";
import { counted } from "../format";
import { MessageRow } from "./Message";

const KEPT = 100;

/** Shows matching messages as they pass, the latest first. */
export function Tap({ vhost, query }: { vhost: string; query: Query }) {
  const [isOn, setOn] = useState(false);
  const [caught, setCaught] = useState<[number, Tapped][]>([]);
  const serial = useRef(0);
  const tap = useTap(vhost, isOn ? query : undefined, (messages) => {
    const numbered = messages.map((message): [number, Tapped] => [serial.current++, message]);
    setCaught((earlier) => [...numbered.toReversed(), ...earlier].slice(0, KEPT));
  });
  return (
    <Card
      title="Live tap"
      about={<TapStatus {...tap} />}
      actions={<button onClick={() => setOn(!isOn)}>{isOn ? "Stop" : "Start"} the tap</button>}
    >
      <Problem error={tap.error} />
      {!caught.length && (
        <Empty title={isOn ? "Waiting for a message" : "Watch messages as they pass"}>
          The tap shows copies, so consumers miss nothing.
        </Empty>
      )}
      <ul class="messages">
        {caught.map(([key, message]) => (
          <MessageRow
            key={key}
            message={message}
            after={
              message.queue_count ? (
                <Badge>{counted(message.queue_count, "queue")}</Badge>
              ) : (
                <Badge tone="warning">no queue</Badge>
              )
            }
            facts={{
              Reached: message.queue_count
                ? message.queues.map((name) => (
                    <div>
                      <Named kind="queue" name={name} />
                    </div>
                  ))
                : null,
            }}
          />
        ))}
      </ul>
    </Card>
  );
}
