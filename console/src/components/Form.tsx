// Fields keep their own values, which are read when their form is sent.

import type { ComponentChildren, TargetedEvent } from "preact";
import { useId, useState } from "preact/hooks";
import { reasonOf } from "../api/client";
import type { Table } from "../api/types";

export class Values {
  constructor(private readonly data: FormData) {}

  all = (name: string) => this.data.getAll(name).filter((value) => typeof value === "string");
  text = (name: string) => this.all(name)[0] ?? "";
  flag = (name: string) => this.data.has(name);

  /** A field that holds a JSON object, or nothing. */
  table(name: string): Table {
    try {
      const value: unknown = JSON.parse(this.text(name).trim() || "{}");
      if (value instanceof Object && !Array.isArray(value)) return value as Table;
      throw new Error("it has no braces around it");
    } catch (cause) {
      throw new Error(`The field for ${name} needs a JSON object: ${reasonOf(cause)}`, { cause });
    }
  }
}

export function useForm(run: (values: Values) => Promise<void>) {
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  const onSubmit = (event: TargetedEvent<HTMLFormElement>) => {
    event.preventDefault();
    setState({ isBusy: true });
    run(new Values(new FormData(event.currentTarget))).then(
      () => setState({}),
      (error) => setState({ error: reasonOf(error) }),
    );
  };
  return { ...state, onSubmit };
}

interface FieldProps {
  label: string;
  name: string;
  initial?: string;
  hint?: ComponentChildren;
  placeholder?: string;
  required?: boolean;
  readOnly?: boolean;
  autofocus?: boolean;
  autocomplete?: string;
  type?: "password" | "number";
  /** Makes it a text area. */
  rows?: number;
  /** Makes it a list to choose from. */
  options?: string[];
}

export function Field({ label, initial, hint, type, rows, options, ...rest }: FieldProps) {
  const id = useId();
  const common = { id, "aria-describedby": hint ? `${id}-hint` : undefined, autocomplete: "off", ...rest };
  const typed = { ...common, defaultValue: initial, spellcheck: false, autocapitalize: "off" } as const;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <select {...common}>
          {options.map((option) => (
            <option value={option} selected={option === initial}>
              {option}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea {...typed} rows={rows} />
      ) : type === "number" ? (
        <input {...typed} type="number" />
      ) : type === "password" ? (
        <input {...typed} type="password" />
      ) : (
        <input {...typed} />
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Check({
  label,
  name,
  value,
  initial,
}: {
  label: string;
  name: string;
  value?: string;
  initial?: boolean;
}) {
  return (
    <label class="check">
      <input type="checkbox" name={name} value={value} defaultChecked={initial} /> {label}
    </label>
  );
}
