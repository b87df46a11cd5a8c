// The answers of the routes in ../mod.rs. Times are Unix milliseconds.

interface Page<T> {
  items: T[];
  /** Where the next request goes on. A page can be empty and still have one. */
  next: string | null;
}

interface Channel {
  name: string;
  state: string;
  bot: string | null;
  error: string | null;
  open_to_everyone: boolean;
}

interface Status {
  version: string;
  uptime_seconds: number;
  ready: boolean;
  store_writable: boolean;
  model: string | null;
  sandbox: string;
  channels: Channel[];
  mcp_servers: { name: string; error: string | null }[];
  warnings: string[];
}

/** A turn that has not ended. */
interface Work {
  turn: number;
  conversation: number;
  address: string;
  person: string;
  at: number;
  state: "running" | "approval" | "waiting" | "stopping";
  text: string;
  is_in_transcript: boolean;
  tool: string | null;
  command: string | null;
}

interface Overview {
  status: Status;
  work: Work[];
  today: { tokens: number; cost: number; token_cap: number | null; cost_cap: number | null };
}

interface Conversation {
  id: number;
  address: string;
  place: "direct" | "group" | "thread";
  at: number;
  person: string | null;
  text: string | null;
  /** The entry that a search found. */
  entry: number | null;
}

interface Call {
  tool: string;
  arguments: string;
  output: string;
  outcome: string;
  may_write: boolean;
}

interface Entry {
  id: number;
  turn: number;
  at: number;
  kind: "words" | "notice" | "failure" | "request" | "call";
  speaker: string | null;
  text: string;
  call: Call | null;
}

interface Transcript {
  conversation: Conversation;
  entries: Entry[];
  has_more: boolean;
  work: Work[];
  approvals: Approval[];
  /** The answer that the model is writing. */
  writing: string | null;
}

interface Approval {
  token: string;
  conversation: number;
  address: string;
  person: string;
  tool: string;
  verbatim: string;
  why: string;
  rule: string;
  asked_at: number;
  expires_at: number;
}

interface Listed {
  items: string[];
  count: number;
}

interface Changes {
  added: Listed;
  changed: Listed;
  removed: Listed;
  diff: string;
  diff_is_cut: boolean;
}

interface Share {
  name: string;
  tokens: number;
  cost: number;
}

interface Usage {
  days: string[];
  /** Only the days with a request. A share's name is its day. */
  by_day: Share[];
  by_model: Share[];
  by_person: Share[];
}

interface AuditRow {
  id: number;
  at: number;
  sender: string;
  conversation: string;
  tool: string;
  command: string;
  arguments: string;
  verdict: string;
  rule: string;
  approver: string | null;
  profile: string;
  outcome: string;
}

interface Job {
  id: number;
  conversation: number;
  address: string;
  person: string;
  message: string;
  command: string | null;
  repeat: "never" | "on_date" | { every: { seconds: number } } | { cron: { expression: string } };
  timezone: string | null;
  due_at: number;
}

interface Process {
  id: number;
  conversation: number;
  address: string;
  person: string;
  command: string;
  started_at: number;
}

type Action =
  | { action: "stop" | "undo"; turn: number }
  | { action: "approve"; token: string }
  | { action: "deny"; token: string; reason: string }
  | { action: "remove_job" | "stop_process"; id: number };

/** What a view is given. `signal` aborts when the view is left. */
interface Visit {
  id: string | undefined;
  query: URLSearchParams;
  signal: AbortSignal;
}

type Child = Node | string | null | undefined | false;
type Tone = "good" | "warn" | "bad" | "plain";
