// Runs a subcommand's command as our child, so that it has our terminal, our signals and our input as if the user had run it.
import { once } from 'node:events';
import { Failure, killedBy } from '../log/errors.js';
import { isFatalSignal } from '../values/signals.js';
import type { Launch, ProcessEvent } from './child.js';
import type { Host } from './host.js';

type Command = Pick<Launch, 'command' | 'commandIndex' | 'printsToStderr'>;

export class Foreground {
  /** The fatal signals that we have received, in order. */
  readonly signals: number[] = [];
  /** Undefined until the command has ended. */
  exitCode: number | undefined;
  private command: Command | undefined;
  private failure: Failure | undefined;
  private change = new AbortController();

  /** `onEarlySignal` is called for a signal that comes before the command is started. */
  constructor(
    protected readonly host: Host,
    private readonly onEarlySignal: () => void,
  ) {
    host.child.subscribe((event) => this.onEvent(event));
  }

  /** Aborts when the next fatal signal comes, or when the command exits. */
  get nextChange(): AbortSignal {
    return this.change.signal;
  }

  /** The exit code for the first fatal signal, if one has come. */
  get interruptedCode(): number | undefined {
    return this.signals[0] && killedBy(this.signals[0]);
  }

  launch(command: Command): void {
    this.command = command;
    if (this.interruptedCode) return this.end(this.interruptedCode);
    this.host.child.start({ ...command, variables: {}, user: undefined, isLast: false });
    this.flush();
  }

  async ended(): Promise<number> {
    while (this.exitCode === undefined) await once(this.nextChange, 'abort');
    if (this.failure) throw this.failure;
    return this.exitCode;
  }

  kill(): void {
    this.host.child.killAll();
    this.flush();
  }

  signal(signal: number): void {
    this.host.child.signal(signal, 'group');
    this.flush();
  }

  private onEvent(event: ProcessEvent): void {
    if (event.report !== undefined) this.host.recovery?.acknowledge(event.report);
    if (event.type === 'start-refused' && this.command) this.launch(this.command);
    else if (event.type === 'child-exited') this.end(event.code);
    else if (event.type === 'start-failed') {
      this.failure = new Failure(event.message, event.code);
      this.end(event.code);
    } else if (event.type === 'signal') {
      // The init passes signals on by itself. The npm package has no init, so there we do it.
      if (this.host.form === 'npm' && !event.reachedChild) this.host.child.signal(event.signal, 'child');
      if (!isFatalSignal(event.signal, this.host.ignoredSignals)) return;
      this.signals.push(event.signal);
      if (!this.command) this.onEarlySignal();
      this.notifyChange();
    }
  }

  private end(code: number): void {
    this.exitCode = code;
    this.notifyChange();
  }

  private notifyChange(): void {
    const last = this.change;
    this.change = new AbortController();
    last.abort();
  }

  /**
   * The init accepts commands only with a checkpoint. No new supervisor could resume this work, so we turn replacement
   * off. Without us, the command's 0 does not show that the work is done.
   */
  private flush(): void {
    this.host.recovery?.commit({}, { orders: { rules: [], toGroup: false, mayExitZero: false } });
    this.host.recovery?.disableReplacement();
  }
}
