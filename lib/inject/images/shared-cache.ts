import { setMaxListeners } from 'node:events';
import { LRUCache } from 'lru-cache';

/** What an entry costs besides its text. */
const ENTRY_OVERHEAD = 512;

interface Pending<Value> {
  result: Promise<Value>;
  controller: AbortController;
  waiters: number;
}

/** Remembers results, and never a failure. Callers of one key share the work, which ends when the last of them leaves. */
export class SharedCache<Value extends object> {
  readonly #known: LRUCache<string, Value>;
  readonly #pending = new Map<string, Pending<Value>>();

  /** Past `maxBytes`, what was used longest ago is forgotten. */
  constructor(maxBytes: number) {
    this.#known = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: (value, key) => ENTRY_OVERHEAD + key.length + JSON.stringify(value).length,
    });
  }

  /** A `ttlMs` of 0 is for good. */
  get(key: string, ttlMs: number, signal: AbortSignal, work: (signal: AbortSignal) => Promise<Value>): Promise<Value> {
    signal.throwIfAborted();
    const known = this.peek(key);
    if (known) return Promise.resolve(known);

    const pending = this.#pending.get(key) ?? this.#begin(key, ttlMs, work);
    pending.waiters++;
    // One signal waits for every platform of an image, and Node warns of a leak past ten.
    setMaxListeners(0, signal);
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        reject(new Error('cancelled'));
        if (--pending.waiters > 0) return;
        this.#end(key, pending);
        pending.controller.abort();
      };
      signal.addEventListener('abort', leave);
      void pending.result.then(resolve, reject).finally(() => signal.removeEventListener('abort', leave));
    });
  }

  peek(key: string): Value | undefined {
    return this.#known.get(key);
  }

  forget(key: string): void {
    this.#known.delete(key);
  }

  #begin(key: string, ttl: number, work: (signal: AbortSignal) => Promise<Value>): Pending<Value> {
    const controller = new AbortController();
    const result = work(controller.signal)
      .then((value) => {
        this.#known.set(key, value, { ttl });
        return value;
      })
      .finally(() => this.#end(key, pending));
    const pending = { result, controller, waiters: 0 };
    this.#pending.set(key, pending);
    return pending;
  }

  #end(key: string, pending: Pending<Value>): void {
    if (this.#pending.get(key) === pending) this.#pending.delete(key);
  }
}
