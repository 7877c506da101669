import { isFatalSignal, signalName, SIGNALS } from '../config/signals.js';
import { now } from '../io/clock.js';
import type { Log } from '../log/logger.js';
import type { Host } from '../process/host.js';
import type { Member } from './wrapper.js';

/** `npm run` and `timeout` deliver one Ctrl-C or one TERM twice. */
const ECHO_MS = 500;

/** Turns the signals that `up` gets into TERMs for its wrappers, and the third into KILL. */
export class Shutdown {
  /** The signal that began it. */
  signal: number | undefined;
  readonly begun: Promise<number>;
  readonly wrappers: Member[] = [];
  #count = 0;
  #lastAt = -Infinity;

  constructor(
    host: Host,
    private readonly log: Log,
  ) {
    this.begun = new Promise((resolve) => {
      host.child.subscribe((event) => {
        if (event.type !== 'signal' || !isFatalSignal(event.signal, [])) return;
        if (event.signal !== SIGNALS.SIGTERM && host.ignoredSignals.includes(event.signal)) return;
        this.#advance(event.signal);
        resolve(event.signal);
      });
    });
  }

  #advance(signal: number): void {
    if (now() - this.#lastAt < ECHO_MS) return;
    this.#lastAt = now();
    this.signal ??= signal;
    // All get it at once, since the sidecars' wrappers hold a first TERM until it is their turn.
    const step = ['stopping in order', 'stopping all at once; one more will kill them'][this.#count++];
    this.log('info', `got ${signalName(signal)}: ${step ?? 'killing all'}`);
    for (const wrapper of this.wrappers) {
      if (step) wrapper.terminate();
      else wrapper.kill();
    }
  }
}
