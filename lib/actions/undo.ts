import type { NotifyResult } from '../graveyard/format/notification.js';
import { deferred } from '../io/tasks.js';

/** The undo of one notifier. Many things can call for it, and it runs for the first of them. */
export class Undo {
  /** Resolves when the undo has run. */
  readonly result: Promise<NotifyResult>;
  readonly #calledFor = deferred();
  #hasBegun = false;

  constructor(
    readonly name: string,
    /** Resolves when the notifier to be undone has ended. Otherwise that could take effect after its undo. */
    first: Promise<unknown>,
    run: () => Promise<NotifyResult>,
    private readonly onEarly: (why: string) => void,
  ) {
    this.result = Promise.all([first, this.#calledFor.promise]).then(run);
  }

  /** `why` is given unless the caller has asked for the undo. */
  begin(why?: string): void {
    if (this.#hasBegun) return;
    this.#hasBegun = true;
    if (why !== undefined) this.onEarly(why);
    this.#calledFor.resolve();
  }
}
