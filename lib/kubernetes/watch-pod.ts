import { pause, withDeadline } from '../probes/deadline.js';
import type { ProbeContext } from '../probes/probe.js';
import { ApiError, locatePod, type PodAddress, requestPods, SetupError } from './api.js';
import type { Pod } from './pod.js';

/** For a list, and for a watch to be accepted. */
const ANSWER_DEADLINE_MS = 10_000;
/** The server is asked to end each watch after this long, so one that outlasts it has died without a word. */
const WATCH_SECONDS = 30;
const WATCH_DEADLINE_MS = (WATCH_SECONDS + 5) * 1000;
const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const LONGEST_RETRY_AFTER_MS = 60_000;

export type PodNews = { pod: Pod } | { error: string };

type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: Pod }
  | { type: 'ERROR'; object: { code?: number; details?: { retryAfterSeconds?: number } } };

/** Lists this pod and then watches it, through every kind of failure, until `signal` is aborted. */
export class PodWatch {
  /** Where to resume. Without one the next step is a list. */
  #version: string | undefined;
  #retryAfterMs = 0;
  readonly #advised = new Set<string>();

  constructor(
    private readonly context: ProbeContext,
    private readonly tell: (news: PodNews) => void,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    let backoff = FIRST_BACKOFF_MS;
    while (!signal.aborted) {
      const began = process.uptime();
      const listing = this.#version === undefined;
      const deadline = listing ? ANSWER_DEADLINE_MS : WATCH_DEADLINE_MS;
      const outcome = await withDeadline(deadline, signal, (stepSignal) => this.#step(stepSignal));
      if (signal.aborted) return;
      if (!outcome.ok) {
        this.context.log('debug', `the ${listing ? 'list' : 'watch'} of this pod failed: ${outcome.error}`);
        this.tell({ error: outcome.error });
      }
      if (outcome.ok && listing) continue;
      // Only a watch that lasted shows that all is well: one that ends at once must not become a busy loop.
      if (!listing && (process.uptime() - began) * 1000 > LONGEST_BACKOFF_MS) backoff = FIRST_BACKOFF_MS;
      await pause(Math.max(this.#retryAfterMs, backoff * (0.5 + Math.random() / 2)), signal);
      this.#retryAfterMs = 0;
      backoff = Math.min(backoff * 2, LONGEST_BACKOFF_MS);
    }
  }

  async #step(signal: AbortSignal): Promise<void> {
    try {
      const address = await locatePod(this.context);
      await (this.#version === undefined ? this.#list(address, signal) : this.#watch(address, this.#version, signal));
    } catch (error) {
      if (error instanceof SetupError && !this.#advised.has(error.advice)) {
        this.#advised.add(error.advice);
        this.context.log('warn', error.advice);
      }
      if (error instanceof ApiError) {
        this.#retryAfterMs = Math.min(error.retryAfterSeconds * 1000, LONGEST_RETRY_AFTER_MS);
        // 410 says that our version is too old, and 504 that it is newer than this server's.
        if (error.status === 410 || error.status === 504) this.#version = undefined;
      }
      throw error instanceof SyntaxError ? new Error('the Kubernetes API sent something that is not JSON') : error;
    }
  }

  async #list(address: PodAddress, signal: AbortSignal): Promise<void> {
    let body = '';
    for await (const text of await requestPods(address, {}, signal)) body += text as string;
    const { items, metadata } = JSON.parse(body) as { items?: Pod[] | null; metadata?: Pod['metadata'] };
    const pod = items?.[0];
    if (!pod) {
      throw new SetupError(
        `no pod ${address.name} in ${address.namespace}`,
        `k8s:// finds no pod ${address.name} in the namespace ${address.namespace}; set EPITAPH_POD_NAME from metadata.name`,
      );
    }
    this.#version = metadata?.resourceVersion ?? '';
    this.tell({ pod });
  }

  async #watch(address: PodAddress, resourceVersion: string, signal: AbortSignal): Promise<void> {
    const parameters = {
      watch: 'true',
      resourceVersion,
      allowWatchBookmarks: 'true',
      timeoutSeconds: `${WATCH_SECONDS}`,
    };
    let unfinished = '';
    for await (const text of await requestPods(address, parameters, signal)) {
      const lines = (unfinished + (text as string)).split('\n');
      unfinished = lines.pop() ?? '';
      for (const line of lines) if (line.trim()) this.#handle(JSON.parse(line) as WatchEvent);
    }
  }

  #handle({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new ApiError(object.code ?? 500, object.details?.retryAfterSeconds);
    this.#version = object.metadata?.resourceVersion ?? this.#version;
    if (type !== 'BOOKMARK') this.tell({ pod: object });
  }
}
