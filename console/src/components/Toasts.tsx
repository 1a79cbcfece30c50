import { Store, useStore } from "../store";

const SHOWN_FOR = 5000;

const latest = new Store("");
let timer: number | undefined;

/** Says for a moment what has been done. */
export function toast(text: string) {
  latest.set(text);
  clearTimeout(timer);
  timer = setTimeout(() => latest.set(""), SHOWN_FOR);
}

export function Toasts() {
  return (
    <div class="toast" role="status">
      {useStore(latest)}
    </div>
  );
}
