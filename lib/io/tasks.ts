// Small tools for asynchronous work.
import { setImmediate } from 'node:timers/promises';

interface Deferred {
  promise: Promise<void>;
  resolve: () => void;
  reject: (error: unknown) => void;
}

/** Stands in for `Promise.withResolvers`, which Node 20 lacks. */
export function deferred(): Deferred {
  const settlers = {} as Omit<Deferred, 'promise'>;
  const promise = new Promise<void>((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  return { promise, ...settlers };
}

/** Runs tasks in the order given, at most `atOnce` at a time. A task must not reject. */
export class Limiter {
  private readonly waiting = new Set<() => Promise<void>>();
  private readonly running = new Set<Promise<void>>();

  constructor(
    private readonly atOnce: number,
    /** No task begins while this is false. Call `startWaiting` when it may have become true. */
    private readonly isOpen: () => boolean = () => true,
  ) {}

  /** How many tasks are waiting to begin. */
  get waitingCount(): number {
    return this.waiting.size;
  }

  /** Returns a function that withdraws the task. That function returns false if the task has already begun. */
  add(task: () => Promise<void>): () => boolean {
    this.waiting.add(task);
    this.startWaiting();
    return () => this.waiting.delete(task);
  }

  /** Begins as many waiting tasks as may run. */
  startWaiting(): void {
    for (const task of this.waiting) {
      if (this.running.size >= this.atOnce || !this.isOpen()) return;
      this.waiting.delete(task);
      const run: Promise<void> = task().then(() => {
        this.running.delete(run);
        this.startWaiting();
      });
      this.running.add(run);
    }
  }

  /** Resolves when no task is running. */
  async drained(): Promise<void> {
    while (this.running.size > 0) await Promise.all(this.running);
  }
}

/**
 * Makes callers share a call that is still in flight, and its result or failure for `keepMs` after. A call in the
 * thread pool cannot be cancelled, so without this the retries against a dead resolver or a hung mount would take
 * every thread.
 */
export function shareInFlight<Value>(
  call: (key: string) => Promise<Value>,
  keepMs = 0,
): (key: string) => Promise<Value> {
  const shared = new Map<string, Promise<Value>>();
  const expire = (key: string): void => {
    if (keepMs === 0) shared.delete(key);
    else setTimeout(() => shared.delete(key), keepMs).unref();
  };
  return (key) => {
    const result = shared.get(key) ?? call(key).finally(() => expire(key));
    shared.set(key, result);
    return result;
  };
}

const YIELD_EVERY_MS = 20;
let lastYield = 0;

/**
 * Node sees a signal only between tasks, so a long computation awaits this at each of its steps. Most calls return at
 * once.
 */
export async function yieldToSignals(): Promise<void> {
  if (performance.now() - lastYield < YIELD_EVERY_MS) return;
  await setImmediate();
  lastYield = performance.now();
}
