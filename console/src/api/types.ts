// The parts of the API's answers that more than one page reads.

export type Table = Record<string, unknown>;

export interface Paged<T> {
  items: T[];
  filtered_count: number;
}

export interface Me {
  name: string;
  tags: string[];
}

/** What every page is given. */
export interface Scope {
  vhost: string;
  me: Me;
}

/** What the page of one queue, user and so on is given. */
export interface Subject extends Scope {
  name: string;
}

export type Stats = Partial<Record<`${string}_details`, { rate: number }>>;

export interface Queue {
  name: string;
  type: string;
  durable: boolean;
  exclusive: boolean;
  auto_delete: boolean;
  arguments: Table;
  policy: string;
  effective_policy_definition: Table;
  node: string;
  /** One that is down has no figures. */
  state: "running" | "down";
  /** The nodes that hold a copy, if it is replicated. */
  members?: string[];
  online?: string[];
  messages_ready?: number;
  messages_unacknowledged?: number;
  consumers?: number;
  message_stats?: Stats;
  consumer_details?: Consumer[];
}

export interface Consumer {
  ack_required: boolean;
  prefetch_count: number;
  active: boolean;
  channel_details: { connection_name: string };
}

export interface Exchange {
  name: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  internal: boolean;
  arguments: Table;
  policy: string;
  message_stats?: Stats;
}

export interface Route {
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
}

export interface Binding extends Route {
  properties_key: string;
}

export interface Connection {
  name: string;
  node: string;
  user: string;
  protocol: string;
  state: string;
  ssl: boolean;
  channels: number;
  connected_at: number;
  client_id: string;
  user_provided_name: string;
  client_properties: Table;
  message_stats?: Stats;
}

export interface Session {
  name: string;
  queue: string;
  user: string;
  connected: boolean;
  connection: string | null;
  persistent: boolean;
  expiry_ms: number | null;
  messages_ready: number;
  messages_unacknowledged: number;
  subscriptions: { filter: string; qos: number }[];
}

export interface Message {
  payload: string;
  payload_encoding: "string" | "base64";
  payload_bytes: number;
  exchange: string;
  routing_key: string;
  properties: Table & { headers?: Table };
  published_at: number;
  retain: boolean;
}

export interface User {
  name: string;
  tags: string[];
}
