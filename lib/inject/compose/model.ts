// What `docker compose config` prints, as far as we read it. In all of it, a literal $ is written $$.

/** Compose splits a string into words only after it has filled in the variables. */
export type Words = string | string[];

export interface HealthcheckModel {
  test?: Words;
  disable?: boolean;
  interval?: string;
  start_period?: string;
  retries?: number | string;
}

export const COMPLETED = 'service_completed_successfully';

export interface Edge {
  condition: 'service_started' | 'service_healthy' | typeof COMPLETED;
  required?: boolean;
}

export interface ServiceModel {
  image?: string;
  build?: { context?: string; args?: unknown };
  platform?: string;
  pull_policy?: string;
  profiles?: string[];
  entrypoint?: Words | null;
  command?: Words | null;
  environment?: Record<string, string | null>;
  healthcheck?: HealthcheckModel;
  depends_on?: Record<string, Edge>;
  volumes?: { target?: string }[];
  tmpfs?: string[];
  ports?: unknown[];
  init?: boolean;
  pid?: string;
  network_mode?: string;
  runtime?: string;
  container_name?: string;
  stdin_open?: boolean;
  tty?: boolean;
  post_start?: unknown[];
  pre_stop?: unknown[];
  restart?: string;
  scale?: number;
  mem_limit?: string;
  deploy?: {
    replicas?: number;
    restart_policy?: { condition?: string; max_attempts?: number };
    resources?: { limits?: { memory?: string } };
  };
  stop_signal?: string;
  stop_grace_period?: string;
  'x-epitaph'?: unknown;
}

export interface Model {
  name: string;
  services?: Record<string, ServiceModel>;
  volumes?: Record<string, unknown>;
  'x-epitaph'?: unknown;
}

/** Only what is `written` may be copied to the output, since what is `resolved` holds the values of variables. */
export interface Project {
  /** What messages call it. */
  label: string;
  written: Model;
  resolved: Model;
  /**
   * What compose makes of the written values when an override file says them again, with each `x-epitaph` option in the
   * environment. It can differ from `resolved`, since an included file has variables of its own.
   */
  restated: Model;
}

/** Keeps compose from looking for variables in the text. */
export function literal(text: string): string {
  return text.replaceAll('$', () => '$$');
}

/** The text that a container gets for a resolved value. */
export function plain(text: string): string {
  return text.replaceAll('$$', '$');
}

export function hasVariable(written: unknown): boolean {
  return /\$[{A-Za-z_]/.test(JSON.stringify(written ?? '').replaceAll('$$', ''));
}

/** Leaves out what is undefined, and gives undefined if nothing is left. */
export function compact<Fields extends object>(fields: Fields): Fields | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? (Object.fromEntries(entries) as Fields) : undefined;
}
