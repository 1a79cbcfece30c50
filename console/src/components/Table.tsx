import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Pager } from "./Controls";

export const PAGE_SIZE = 20;

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** The API's field to sort by. */
  sort?: string;
  /** A `number` stands to the right, and a `detail` is left out on a phone. */
  style?: "number" | "detail" | "number detail" | "actions";
}

export interface Order {
  field: string;
  isReversed: boolean;
}

interface Props<T> {
  columns: Column<T>[];
  /** Absent while they load. */
  rows?: T[];
  empty: ComponentChildren;
}

export function Table<T>({
  columns,
  rows,
  empty,
  order,
  onOrder,
}: Props<T> & { order?: Order; onOrder?: (order: Order) => void }) {
  if (!rows?.length) return rows ? <>{empty}</> : null;
  const heading = ({ title, sort, style }: Column<T>) => {
    if (!sort || !onOrder)
      return (
        <th class={style}>
          <span>{title}</span>
        </th>
      );
    const isCurrent = order?.field === sort;
    // Of numbers, the largest are the interesting ones.
    const isReversed = isCurrent ? !order.isReversed : !!style?.includes("number");
    return (
      <th class={style} aria-sort={isCurrent ? (order.isReversed ? "descending" : "ascending") : undefined}>
        <button onClick={() => onOrder({ field: sort, isReversed })}>{title}</button>
      </th>
    );
  };
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>{columns.map(heading)}</tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr>
              {columns.map(({ cell, style }) => (
                <td class={style}>{cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** For rows that arrive all at once. */
export function LongTable<T>({ rows, ...rest }: Props<T>) {
  const [page, setPage] = useState(1);
  return (
    <>
      <Table {...rest} rows={rows?.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)} />
      <Pager page={page} size={PAGE_SIZE} total={rows?.length ?? 0} onChange={setPage} />
    </>
  );
}
