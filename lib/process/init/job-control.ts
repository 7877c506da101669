import { SIGNALS } from '../../config/signals.js';

const { SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU } = SIGNALS;
const STOPS = [SIGTSTP, SIGTTIN, SIGTTOU];

/** A shell watches only the init, so on a terminal the init must stop when its job does. */
export class JobControl {
  #child: 'none' | 'running' | 'stopped' = 'none';
  /** The stop signal that the wrapper has had and not yet obeyed. */
  #asked: number | undefined;

  constructor(
    private maySuspend: boolean,
    private readonly suspend: (signal: number) => void,
  ) {}

  /** A process of a group would go on reading the terminal, and take even the `fg` that is meant for the shell. */
  refuseToSuspend(): void {
    this.maySuspend = false;
  }

  wrapperSignalled(signal: number): void {
    if (signal === SIGCONT) this.#asked = undefined;
    if (!STOPS.includes(signal)) return;
    this.#asked = signal;
    if (this.#child !== 'running') this.#follow(signal);
  }

  childStopped(signal: number): void {
    this.#child = 'stopped';
    // Some programs answer Ctrl-Z with STOP. Any other STOP is a debugger's or the like, whose CONT would not wake us.
    const cause = signal === SIGSTOP ? this.#asked : signal;
    if (cause !== undefined) this.#follow(cause);
  }

  childRuns(): void {
    this.#child = 'running';
  }

  childExited(): void {
    this.#child = 'none';
  }

  #follow(signal: number): void {
    if (!this.maySuspend) return;
    this.#asked = signal;
    // After any signal that is being forwarded, which would otherwise stop the child again when the job resumes.
    setImmediate(() => {
      if (this.#asked === undefined) return;
      this.#asked = undefined;
      this.suspend(signal);
    });
  }
}
