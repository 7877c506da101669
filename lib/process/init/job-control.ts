import { SIGNALS } from '../../config/signals.js';
import type { Greeting } from './init-link.js';

const { SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH } = SIGNALS;
const STOPS = [SIGTSTP, SIGTTIN, SIGTTOU];

/** A shell watches only the init, so on a terminal the init must stop when its job does. */
export class JobControl {
  #child: 'none' | 'running' | 'stopped' = 'none';
  /** The stop signal that the wrapper has had and not yet obeyed. */
  #asked: number | undefined;

  constructor(
    private readonly terminal: Pick<Greeting, 'onTerminal' | 'leadsSession'>,
    private readonly suspend: (signal: number) => void,
  ) {}

  /** Whether the kernel, when it sends this signal, sends it to our whole process group. */
  goesToWholeGroup(signal: number): boolean {
    if (!this.terminal.onTerminal) return false;
    // A hang-up goes to the session's leader alone, and to the foreground group once that leader has exited.
    if (signal === SIGHUP || signal === SIGCONT) return !this.terminal.leadsSession;
    return [SIGINT, SIGQUIT, SIGWINCH, ...STOPS].includes(signal);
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
    if (!this.terminal.onTerminal) return;
    this.#asked = signal;
    // After any signal that is being forwarded, which would otherwise stop the child again when the job resumes.
    setImmediate(() => {
      if (this.#asked === undefined) return;
      this.#asked = undefined;
      this.suspend(signal);
    });
  }
}
