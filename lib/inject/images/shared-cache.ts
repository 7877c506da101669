import { setMaxListeners } from 'node:events';
import { LRUCache } from 'lru-cache';

/** The bytes that an entry takes besides its key and its value. */
const ENTRY_OVERHEAD = 512;

interface Pending<Value> {
  result: Promise<Value>;
  controller: AbortController;
  waiters: number;
}

/**
 * Caches results, but not failures. Callers with the same key share one task, which is aborted when the last of them
 * aborts.
 */
export class SharedCache<Value extends object> {
  readonly #known: LRUCache<string, Value>;
  readonly #pending = new Map<string, Pending<Value>>();

  /** Above `maxBytes`, the least recently used entries are dropped. */
  constructor(maxBytes: number) {
    this.#known = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: (value, key) => ENTRY_OVERHEAD + key.length + JSON.stringify(value).length,
    });
  }

  /** With a `ttlMs` of 0, the result never expires. */
  get(key: string, ttlMs: number, signal: AbortSignal, work: (signal: AbortSignal) => Promise<Value>): Promise<Value> {
    signal.throwIfAborted();
    const known = this.peek(key);
    if (known) return Promise.resolve(known);

    const pending = this.#pending.get(key) ?? this.#begin(key, ttlMs, work);
    pending.waiters++;
    // One signal gets a listener for each build of an image, and Node warns of a leak above ten listeners.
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
