import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { withQuery } from "../api/client";
import { useLive } from "../api/load";
import type { Paged } from "../api/types";
import { counted, plural } from "../format";
import { adjust, usePlace } from "../router";
import { Pager, Search } from "./Controls";
import { Empty, Problem } from "./Notices";
import { Table, type Column } from "./Table";

const PAGE_SIZE = 50;

interface Props<T> {
  address: string;
  noun: string;
  columns: Column<T>[];
  /** How the first of them comes to be. */
  hint?: ComponentChildren;
}

/** A live list that the broker searches, sorts and pages. */
export function Listing<T>({ address, noun, columns, hint }: Props<T>) {
  const { search, sort, reverse, page = "1" } = usePlace().params;
  const query = {
    page,
    page_size: PAGE_SIZE,
    name: search,
    sort,
    sort_reverse: !!reverse,
  };
  const { data, error, cause } = useLive<Paged<T>>(withQuery(address, query));
  useEffect(() => void (cause === "page_out_of_range" && adjust({ page: undefined })), [cause]);
  return (
    <section class="card">
      <header class="row">
        <Search
          label={`Search ${plural(noun)}`}
          value={search}
          onChange={(text) => adjust({ search: text || undefined, page: undefined })}
        />
        <span class="grow" />
        <span class="muted">{data && counted(data.filtered_count, noun)}</span>
      </header>
      <Problem error={error} />
      <Table
        columns={columns}
        rows={data?.items}
        order={sort ? { field: sort, isReversed: !!reverse } : undefined}
        onOrder={({ field, isReversed }) => adjust({ sort: field, reverse: isReversed || undefined, page: undefined })}
        empty={
          search ? (
            <Empty title={`No ${noun} matches “${search}”`} />
          ) : (
            <Empty title={`No ${plural(noun)} yet`}>{hint}</Empty>
          )
        }
      />
      {data && (
        <Pager page={+page} size={PAGE_SIZE} total={data.filtered_count} onChange={(page) => adjust({ page })} />
      )}
    </section>
  );
}
