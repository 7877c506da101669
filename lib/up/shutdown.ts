import { signalName } from '../config/values.js';
import type { Log } from '../log/logger.js';
import type { Host } from '../process/host.js';
import { signals } from '../io/send-signal.js';
import type { Member } from './wrapper.js';

const STOPPING = [signals.SIGTERM, signals.SIGINT, signals.SIGHUP, signals.SIGQUIT];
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
        if (event.type !== 'signal' || !STOPPING.includes(event.signal)) return;
        if (event.signal !== signals.SIGTERM && host.ignoredSignals.includes(event.signal)) return;
        this.#advance(event.signal);
        resolve(event.signal);
      });
    });
  }

  #advance(signal: number): void {
    if (performance.now() - this.#lastAt < ECHO_MS) return;
    this.#lastAt = performance.now();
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
