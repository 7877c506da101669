import type { ProcessEvent } from './child.js';

type Listener = (event: ProcessEvent) => void;

/** Delivers events in order, keeps those that nobody hears yet, and never calls a listener from inside `emit`. */
export class ProcessEvents {
  readonly #listeners = new Set<Listener>();
  readonly #queue: ProcessEvent[] = [];
  #signalsDelivered = 0;

  get signalsDelivered(): number {
    return this.#signalsDelivered;
  }

  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    if (this.#listeners.size === 1) this.#deliver();
    return () => this.#listeners.delete(listener);
  }

  emit(event: ProcessEvent): void {
    this.#queue.push(event);
    queueMicrotask(() => this.#deliver());
  }

  #deliver(): void {
    while (this.#listeners.size > 0) {
      const event = this.#queue.shift();
      if (!event) return;
      if (event.type === 'signal') this.#signalsDelivered++;
      for (const listener of [...this.#listeners]) listener(event);
    }
  }
}
