const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const count = (value?: number) => (value === undefined ? "–" : whole.format(value));
export const compact = (value: number) => (value < 1000 ? tenths : rough).format(value);
export const rate = (value = 0) => `${compact(value)}/s`;
export const plural = (noun: string) => `${noun.replace(/cy$/, "cie")}s`;
export const counted = (value: number, noun: string) => `${count(value)} ${value === 1 ? noun : plural(noun)}`;

export function bytes(value: number) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${tenths.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(millis: number) {
  const units = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };
  const [unit, size] = Object.entries(units).find(([, size]) => millis >= size) ?? ["second", 1000];
  return counted(Math.round(millis / size), unit);
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** With the date, unless it is today. A client may have set the time, so it can be any number. */
export function time(millis: number) {
  const date = new Date(millis);
  if (isNaN(date.getTime())) return String(millis);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

export const exchangeName = (name: string) => name || "(default)";
export const plain = (value: unknown) => (typeof value === "string" && value ? value : JSON.stringify(value));
