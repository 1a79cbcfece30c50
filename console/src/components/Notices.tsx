import type { ComponentChildren } from "preact";
import type { TapState } from "../api/tap";
import { Icon } from "./Icon";

export function Notice({ tone, children }: { tone: "good" | "warning" | "bad"; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon name={tone === "good" ? "good" : "warning"} />
      <div>{children}</div>
    </div>
  );
}

export function Problem({ error }: { error?: string }) {
  return error ? <Notice tone="bad">{error}</Notice> : null;
}

/** Stands where something will be, and says how to get it there. */
export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function TapStatus({ isOpen, isSampling }: TapState) {
  return isOpen ? <span class="badge good live">{isSampling ? "Live, showing a sample" : "Live"}</span> : null;
}
