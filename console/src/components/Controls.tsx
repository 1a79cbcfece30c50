// Controls that change what a page shows.

import { useEffect, useRef } from "preact/hooks";
import { count } from "../format";

const TYPING_PAUSE = 150;

/** The key `/` leads here. */
export function Search({
  label,
  value = "",
  onChange,
}: {
  label: string;
  value?: string;
  onChange: (text: string) => void;
}) {
  const [input, timer] = [useRef<HTMLInputElement>(null), useRef<number | undefined>(undefined)];
  useEffect(() => {
    if (input.current && input.current !== document.activeElement) input.current.value = value;
  }, [value]);
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== "/" || document.activeElement?.closest("input, textarea, select, dialog")) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener("keydown", onKey);
    return () => {
      removeEventListener("keydown", onKey);
      clearTimeout(timer.current);
    };
  }, []);
  const onInput = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => onChange(input.current?.value ?? ""), TYPING_PAUSE);
  };
  return (
    <input ref={input} type="search" aria-label={label} placeholder={label} spellcheck={false} onInput={onInput} />
  );
}

interface ChoiceProps<T> {
  label: string;
  /** By their labels. */
  options: Record<string, T>;
  value: T;
  onChange: (value: T) => void;
}

export function Choice<T>({ label, options, value, onChange }: ChoiceProps<T>) {
  return (
    <div class="choice" role="group" aria-label={label}>
      {Object.entries(options).map(([name, option]) => (
        <button type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {name}
        </button>
      ))}
    </div>
  );
}

/** Pages count from 1. */
export function Pager({
  page,
  size,
  total,
  onChange,
}: {
  page: number;
  size: number;
  total: number;
  onChange: (page: number) => void;
}) {
  const last = Math.max(Math.ceil(total / size), 1);
  useEffect(() => void (page > last && onChange(last)), [page, last]);
  if (last === 1) return null;
  return (
    <footer class="row pager">
      <span class="muted grow">
        {count((page - 1) * size + 1)}–{count(Math.min(page * size, total))} of {count(total)}
      </span>
      <button disabled={page <= 1} onClick={() => onChange(page - 1)}>
        Previous
      </button>
      <button disabled={page >= last} onClick={() => onChange(page + 1)}>
        Next
      </button>
    </footer>
  );
}
