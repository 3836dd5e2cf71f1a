// The fields that the page reads from the API's answers. docs/reference/api.md gives their meaning.

type Known<T> = T | null;

interface Counts {
  total: number; free: number; held: number; outsider: number; failed: number; stale: number;
  idle: number; wasteful: number;
}

interface NodeState {
  node: string; state: "ok" | "stale"; problem: Known<string>; last_seen: Known<string>;
  gpus: Counts;
}

interface UserNow {
  user: Known<string>; jobs: number; gpus: number; idle_gpus: number;
  longest_idle_seconds: Known<number>; waiting_jobs: Known<number>; waiting_gpus: Known<number>;
}

interface Summary {
  role: "node" | "hub"; name: string; version: string; time: string; private: boolean;
  viewer: { user: Known<string>; admin: boolean }; idle_after_seconds: number;
  utc_offset_seconds: number;
  gpus: Counts; nodes: NodeState[]; users: UserNow[]; problems: string[];
}

interface JobName {
  id: Known<string>; alias: Known<string>; key: Known<number>; scheduler: Known<string>;
  user: Known<string>;
}

interface Tenant extends JobName {
  holds: boolean; intrudes: boolean; suspended: boolean; idle_seconds: Known<number>;
  wasteful: Known<string>;
}

interface Place { index: Known<number>; instance: Known<number> }

interface Gpu extends Place {
  uuid: Known<string>; node: string; name: Known<string>; warning: Known<string>;
  health?: string;
  state: "free" | "held" | "outsider" | "failed" | "stale"; problem: Known<string>;
  utilization: Known<number>; power_watts: Known<number>;
  memory_used_bytes: Known<number>; memory_total_bytes: Known<number>; tenants: Tenant[];
  others?: Tenant[]; // a user's page moves other users' tenants here
}

interface Status { gpus: Gpu[] }

interface Waiter {
  user: Known<string>; jobs: number; gpus: Known<number>; since: Known<string>;
  blocked_jobs: number;
}

interface Queue {
  scheduler: Known<string>; time: Known<string>; problem: Known<string>; stale: boolean;
  users: Known<Waiter[]>;
}

interface Worked {
  busy_seconds: Known<number>; idle_seconds: Known<number>;
  billed_idle_seconds: Known<number>;
  outsider_busy_seconds: Known<number>; outsider_idle_seconds?: Known<number>;
}

interface UserTotals extends Worked { user: Known<string>; idle_cost: Known<number> }

interface UserReport { currency: Known<string>; rows: UserTotals[] }

type ReportKey = "user" | "account" | "partition" | "qos" | "model" | "node" | "gpu" | "day" |
  "week" | "month";

interface ReportRow extends Worked, Place, Partial<Record<ReportKey, Known<string>>> {
  jobs: Known<number>; allocated_seconds: number; billed_seconds: number; suspended_seconds: number;
  elapsed_seconds?: number; coverage: Known<number>; utilization: Known<number>;
  cost: Known<number>; idle_cost: Known<number>; billed_cost?: Known<number>;
  energy_joules: Known<number>; wait_median_seconds: Known<number>; wait_p95_seconds: Known<number>;
  findings: Known<Record<string, number>>; finding_jobs?: Known<Record<string, number>>;
  fits_smaller_gpu_seconds: Known<number>;
}

interface Report {
  by: string; priced: "billed" | "elapsed"; currency: Known<string>; rows: ReportRow[];
  total: ReportRow;
}

interface Step extends Worked { start: string; unknown_seconds: Known<number> }

interface Steps { step_seconds: number; rows: Step[] }

interface Usage {
  allocated_seconds: number; busy_seconds: Known<number>; idle_seconds: Known<number>;
  utilization: Known<number>; peak_memory_bytes: Known<number>; energy_joules: Known<number>;
  coverage: Known<number>; method: string; idle_for_seconds: Known<number>;
  sampling_error_seconds: Known<number>; unheld_busy_seconds: number;
  video_seconds: Known<number>;
}

type Timeline = Known<number>[];

interface JobGpu extends Place, Usage {
  sm_activity: Known<number>; tensor_activity: Known<number>;
  uuid: Known<string>; node: string; name: Known<string>; held: boolean;
  memory_total_bytes: Known<number>;
  utilization_timeline: Timeline; memory_bytes_timeline: Timeline; power_watts_timeline: Timeline;
  finding_spans: { kind: string; start: string; end: string }[];
}

interface JobEvent extends Place {
  node: string; time: string; kind: string; text: string; job?: Known<string>; user?: Known<string>;
}

interface Finding { kind: string; text: string; gpu_seconds: Known<number> }

interface Job extends JobName, Usage {
  array: Known<string>; billed_idle_seconds: Known<number>;
  name: Known<string>; scope: Known<string>; account: Known<string>; partition: Known<string>;
  node_names: string[]; state: "running" | "ended"; start: string; end: Known<string>;
  verdict: string; part_verdict: Known<string>; advice: Known<string>;
  findings: Known<Finding[]>; end_reason: Known<string>; suspended_seconds: Known<number>;
  host_memory_peak_bytes: Known<number>; host_memory_allocated_bytes: Known<number>;
  wasteful: Known<string>;
  partial: boolean; stale?: boolean; cpus: Known<number>; cpu_cores_used: Known<number>;
  gpus: JobGpu[]; events: JobEvent[]; timeline_step_seconds: number; cpu_cores_timeline: Timeline;
  timeline_start: string; timeline_end: string; host_memory_bytes_timeline: Timeline;
  other_runs?: number; array_tasks?: Known<number>; billed_seconds: number;
  cost: Known<number>; currency: Known<string>;
  elapsed_seconds: number; energy_coverage: Known<number>;
}

interface Jobs { jobs: Job[]; next_before: Known<number> }

interface Spread { min: number; p10: number; median: number; p90: number; max: number }

interface TaskArray {
  id: string; scheduler: string; scope: Known<string>; user: Known<string>; name: Known<string>;
  account: Known<string>; partition: Known<string>; start: string; end: Known<string>;
  tasks: number; runs: number; running: number; partial: number; pending: Known<number>;
  verdicts: Record<string, number>; end_reasons: Record<string, number>;
  billed_seconds: number; billed_idle_seconds: Known<number>; utilization: Known<number>;
  coverage: Known<number>; energy_joules: Known<number>; energy_coverage: Known<number>;
  cost: Known<number>; currency: Known<string>; spread: Record<string, Known<Spread>>;
  findings: (Finding & { runs: number; task: string })[];
}
