import { now, pause, withDeadline } from '../../io/time.js';
import type { ContainerProbe, ProbeContext, ProbeStatus } from '../probe.js';
import { ApiError, locatePod, type PodAddress, requestPods, SetupError } from './api.js';
import { containerStatus, findContainer, type Pod } from './pod.js';

const LIST_DEADLINE_MS = 10_000;
/**
 * The server is asked to end each watch after a time, so a watch that lasts longer has lost its connection. The
 * first watches are short, to fit within a birth timeout.
 */
const WATCH_SECONDS = { first: 5, longest: 60, overdue: 5 };
const BACKOFF_MS = { first: 100, longest: 5000 };
const LONGEST_RETRY_AFTER_MS = 60_000;
const LASTING_FAILURE_BACKOFF_MS = 800;
const HEALTHY_WATCH_MS = 2000;

/** An update without an `error` means that the API answers again. */
interface PodUpdate {
  pod?: Pod;
  error?: string;
}

type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: Pod }
  | { type: 'ERROR'; object: { code?: number; details?: { retryAfterSeconds?: number } } };

/** Lists this pod and then watches it, through every kind of failure. */
class PodWatch {
  /** The resource version to resume from. Without it, the next step is a list. */
  #version: string | undefined;
  #watchSeconds = WATCH_SECONDS.first;
  #retryAfterMs = 0;
  readonly #warnings = new Set<string>();

  constructor(
    private readonly context: ProbeContext,
    private readonly report: (update: PodUpdate) => void,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    let backoff = BACKOFF_MS.first;
    while (!signal.aborted) {
      const began = now();
      const listing = this.#version === undefined;
      const deadline = listing ? LIST_DEADLINE_MS : (this.#watchSeconds + WATCH_SECONDS.overdue) * 1000;
      const outcome = await withDeadline(deadline, signal, (stepSignal) => this.#step(stepSignal));
      if (signal.aborted) return;
      if (outcome.ok && listing) continue;
      if (!outcome.ok) {
        const failure = `cannot ${listing ? 'list' : 'watch'} this pod for k8s://: ${outcome.error}; trying again`;
        this.context.log('debug', failure);
        // One failure is routine. Lasting failures mean that a death dependency would not be noticed.
        if (backoff >= LASTING_FAILURE_BACKOFF_MS) this.#warnOnce(failure);
        this.report({ error: outcome.error });
      }
      // Only a watch that lasted resets the back-off, so watches that end at once make no busy loop.
      if (!listing && now() - began > HEALTHY_WATCH_MS) {
        backoff = BACKOFF_MS.first;
        if (outcome.ok) this.#watchSeconds = Math.min(this.#watchSeconds * 2, WATCH_SECONDS.longest);
      }
      await pause(Math.max(this.#retryAfterMs, backoff * (0.5 + Math.random() / 2)), signal);
      this.#retryAfterMs = 0;
      backoff = Math.min(backoff * 2, BACKOFF_MS.longest);
    }
  }

  async #step(signal: AbortSignal): Promise<void> {
    try {
      const address = await locatePod(this.context);
      await (this.#version === undefined ? this.#list(address, signal) : this.#watch(address, this.#version, signal));
    } catch (error) {
      if (!canResumeAfter(error)) this.#version = undefined;
      if (error instanceof ApiError) {
        this.#retryAfterMs = Math.min(error.retryAfterSeconds * 1000, LONGEST_RETRY_AFTER_MS);
      }
      if (error instanceof SetupError) this.#warnOnce(error.advice);
      // The parser's message would quote the pod, whose variables may be secret.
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
    this.report({ pod });
  }

  async #watch(address: PodAddress, resourceVersion: string, signal: AbortSignal): Promise<void> {
    const timeoutSeconds = String(this.#watchSeconds);
    const parameters = { watch: 'true', resourceVersion, allowWatchBookmarks: 'true', timeoutSeconds };
    const events = await requestPods(address, parameters, signal);
    this.report({});
    let unfinished = '';
    for await (const text of events) {
      const lines = (unfinished + (text as string)).split('\n');
      unfinished = lines.pop() ?? '';
      for (const line of lines) if (line.trim()) this.#handle(JSON.parse(line) as WatchEvent);
    }
  }

  #warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.context.log('warn', message);
    this.#warnings.add(message);
  }

  #handle({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new ApiError(object.code ?? 500, object.details?.retryAfterSeconds);
    this.#version = object.metadata?.resourceVersion ?? this.#version;
    if (type !== 'BOOKMARK') this.report({ pod: object });
  }
}

function canResumeAfter(error: unknown): boolean {
  // 410 says that our version is too old, and 504 that it is newer than this server's.
  if (error instanceof ApiError) return error.status !== 410 && error.status !== 504;
  return !(error instanceof SetupError || error instanceof SyntaxError);
}

interface SharedWatch {
  listeners: Set<() => void>;
  controller: AbortController;
  /** The last state that the API gave. It is kept while the API fails. */
  pod?: Pod;
  error?: string | undefined;
}

/** One watch for each pod, since the processes of `up` may name different pods. */
const watches = new Map<string, SharedWatch>();

/** Reports on one container until `signal` is aborted. All probes of this process share one watch of their pod. */
export function watchContainer(
  probe: ContainerProbe,
  context: ProbeContext,
  report: (status: ProbeStatus) => void,
  signal: AbortSignal,
): void {
  if (signal.aborted) return;
  const key = [context.env.KUBERNETES_SERVICE_HOST, context.namespace, context.podName].join('/');
  const watch = watches.get(key) ?? startWatch(context);
  watches.set(key, watch);
  let warned = false;
  const update = (): void => {
    const { pod, error } = watch;
    if (!pod && !error) return;
    const status: ProbeStatus = pod ? containerStatus(pod, probe) : { holds: false };
    // Without this warning, a mistyped death dependency would go unnoticed.
    if (pod && !warned && !findContainer(pod, probe.container)) {
      warned = true;
      context.log('warn', `${probe.label} can never be met: ${status.error}`);
    }
    report(error && !status.holds && !status.impossible ? { ...status, error } : status);
  };
  watch.listeners.add(update);
  signal.addEventListener('abort', () => {
    watch.listeners.delete(update);
    if (watch.listeners.size > 0) return;
    watch.controller.abort();
    watches.delete(key);
  });
  update();
}

function startWatch(context: ProbeContext): SharedWatch {
  const watch: SharedWatch = { listeners: new Set(), controller: new AbortController() };
  void new PodWatch(context, (change) => {
    Object.assign(watch, { error: undefined }, change);
    for (const listener of watch.listeners) listener();
  }).run(watch.controller.signal);
  return watch;
}
