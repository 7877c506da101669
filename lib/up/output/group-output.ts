import { once } from 'node:events';
import { fstatSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import type { Settings } from '../../config/options.js';
import { IS_EXECUTABLE } from '../../io/form.js';
import { deferred } from '../../io/tasks.js';
import { pause } from '../../io/time.js';
import { createLog, FLUSH_TIMEOUT_MS, type Log, writeStderr } from '../../log/logger.js';
import { terminalSize } from '../../log/output.js';
import { type Colour, painterFor } from '../../log/text.js';
import type { Host } from '../../process/host.js';
import type { MemberSpec, OutputSource } from '../../process/members.js';
import { awaitedTexts, isRelayed, type Plan, type ProcessPlan } from '../plan.js';
import { asJson, bytesOf, type Format, prefixed } from './formats.js';
import { Printed } from './printed.js';
import { HookBacklog, relay } from './relay.js';
import { openSinks, READER_LEFT, type Sink } from './sink.js';

/** How long a reader that has stopped reading can keep a signalled `up` alive, once its processes have ended. */
const READER_PATIENCE_MS = 2000;
/**
 * How long an unfinished line waits for its end. A person may be waiting for a prompt. In a log a whole line matters
 * more, but a CI system ends a job that stays silent while it prints a row of dots.
 */
const LINE_PATIENCE_MS = { watched: 500, logged: 5000 };
/** Log lines wait for this many reads of output, which is more than a pipe holds. A slow reader delays them by `ms` at most. */
const CATCH_UP = { pieces: 4, ms: 200 };
/** Red is left out, since it would look like a failure. */
const PALETTE: Colour[] = ['cyan', 'yellow', 'green', 'magenta', 'blue'];

const TIME_WIDTH = '10:00:04.960Z '.length;
const LEAST_COLUMNS = 20;

type LogOptions = Pick<Settings, 'log-level' | 'log-format'>;

/** How `up` itself logs. */
export interface LogSettings extends LogOptions {
  /** The options that the user set, without the defaults. */
  given: Partial<Settings>;
}

export interface ProcessOutput {
  log: Log;
  printed: Printed;
  /** Copies what a hook prints, where the hooks have no pipe of their own. */
  copyFromHook: (bytes: Uint8Array) => Promise<unknown>;
  /** Output is lost if a hook was killed while it waited for a slow reader. */
  noteHookKill(): void;
  relay(fd: number, source: OutputSource): void;
  /** Call this when the process has ended. It resolves when the process's streams are empty. */
  end(): Promise<void>;
}

const unchanged: Format = (bytes) => bytes;

function isTerminal(fd: number): boolean {
  return fstatSync(fd).isCharacterDevice() && process.getBuiltinModule('node:tty').isatty(fd);
}

interface Screen {
  columns: number;
  rows: number;
}

function measureScreen(): Screen {
  const [columns, rows] = isTerminal(1) ? terminalSize() : [];
  return { columns: columns || 80, rows: rows || 24 };
}

/** All that a group writes: the output of its processes, their logs and its own. */
export class GroupOutput {
  readonly log: Log;
  readonly #sinks: [stdout: Sink, stderr: Sink];
  readonly #isAllRaw: boolean;
  readonly #isJson: boolean;
  readonly #nameWidth: number;
  #screen: Screen | undefined;
  /** What has to be written before `up` may exit: all that processes and their hooks print. */
  readonly #pending = new Set<Promise<unknown>>();
  /** Messages that wait for output to catch up. */
  #backlog: (() => void)[] | undefined;
  #caughtUp = Promise.resolve();
  #hasLost = false;

  constructor(
    private readonly plan: Plan,
    private readonly host: Host,
    private readonly logs: LogSettings,
    private readonly onLoss: (hasReaderLeft: boolean) => void,
  ) {
    const isRaw = plan.processes.map((process) => !isRelayed(process));
    this.#isAllRaw = !isRaw.includes(false);
    this.#sinks = openSinks(isRaw.includes(true), this.lose);
    const isAllJson = !logs.given['log-format'] && plan.processes.every(({ output }) => output === 'json');
    this.#isJson = isAllJson || logs['log-format'] === 'json';
    this.#nameWidth = Math.max(...plan.processes.map(({ name, output }) => (output === 'prefix' ? name.length : 0)));
    this.log = createLog({
      level: logs['log-level'],
      format: this.#isJson ? 'json' : 'text',
      write: this.#offer(unchanged),
    });
  }

  readonly lose = (cause: string): void => {
    if (this.#hasLost) return;
    this.#hasLost = true;
    const hasReaderLeft = READER_LEFT.includes(cause);
    if (!hasReaderLeft) this.log('warn', `cannot write output (${cause}): some of it is lost`);
    this.onLoss(hasReaderLeft);
  };

  openFor(planned: ProcessPlan, settings: LogOptions): ProcessOutput {
    const { name, output } = planned;
    // With `up --log-format json`, a prefix would keep a collector from reading the line.
    const logFormat =
      output === 'prefix' && this.logs['log-format'] === 'text' ? this.#formatOf(planned, 2) : unchanged;
    const ended = deferred();
    const relays: Promise<void>[] = [];
    const hookBacklog = new HookBacklog(() => this.lose('a hook was killed while it waited to print'));
    const printed = new Printed(awaitedTexts(planned.settings));
    const relayFrom = (fd: number, source: OutputSource): void => {
      const sink = this.#sinks[fd === 1 ? 0 : 1];
      const patience = LINE_PATIENCE_MS[planned.stdin === 'inherit' || isTerminal(fd) ? 'watched' : 'logged'];
      const [format, backlog] = [this.#formatOf(planned, fd), source.isHookOutput ? hookBacklog : undefined];
      const observer = source.isHookOutput
        ? undefined
        : { add: (chunk: Buffer) => printed.add(fd, chunk), setBehind: (is: boolean) => printed.setBehind(fd, is) };
      const isRaw = planned.output === 'raw' && !source.isHookOutput;
      const relayed = relay(source, { sink, format, patience, exited: ended.promise, backlog, isRaw, observer });
      void relayed.then(() => observer?.setBehind(false));
      relays.push(relayed);
      this.#pending.add(relayed);
      void relayed.then(() => this.#pending.delete(relayed));
    };
    let hooks: PassThrough | undefined;
    const copyFromHook = (bytes: Uint8Array): Promise<unknown> => {
      if (!hooks) relayFrom(2, { stream: (hooks = new PassThrough()), isHookOutput: true });
      return new Promise((resolve) => hooks?.write(bytes, resolve));
    };
    return {
      log: createLog({
        name,
        level: settings['log-level'],
        format: settings['log-format'],
        write: this.#offer(logFormat),
      }),
      printed,
      copyFromHook,
      noteHookKill: () => hookBacklog.noteKill(),
      relay: relayFrom,
      async end(): Promise<void> {
        hooks?.end();
        ended.resolve();
        await Promise.all(relays);
      },
    };
  }

  /** By default, only prefixed lines that are shown on a terminal come from one. */
  terminalFor(planned: ProcessPlan): MemberSpec['terminal'] {
    const { tty, output } = planned;
    const stdout = IS_EXECUTABLE && (tty ?? (output === 'prefix' && isTerminal(1)));
    if (!stdout) return { stdout, stderr: false, columns: 0, rows: 0 };
    const { columns, rows } = (this.#screen ??= measureScreen());
    const taken = output === 'prefix' ? this.#nameWidth + ' | '.length + (planned.timestamps ? TIME_WIDTH : 0) : 0;
    return { stdout, stderr: tty ?? isTerminal(2), columns: Math.max(columns - taken, LEAST_COLUMNS), rows };
  }

  /** Writes lines that follow an error, unless the log is silent or has to be JSON. */
  explain(text: string): void {
    if (this.logs['log-level'] !== 'silent' && !this.#isJson) this.#offer(unchanged)(text);
  }

  /** Holds log lines back for a moment, so that the last output of a process comes before the line about its exit. */
  letOutputCatchUp(): void {
    if (this.#backlog) return;
    const backlog: (() => void)[] = (this.#backlog = []);
    const catchUp = async (): Promise<void> => {
      const late = pause(CATCH_UP.ms);
      for (let piece = 0; piece < CATCH_UP.pieces; piece++) {
        // Node reads the pipes between one turn and the next.
        await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
        await Promise.race([Promise.all(this.#sinks.map(({ idle }) => idle)), late]);
      }
      this.#backlog = undefined;
      for (const offer of backlog) offer();
    };
    this.#caughtUp = catchUp();
  }

  /** Resolves when the processes' output is written, or soon after `stopping` if its reader is too slow. */
  async drain(stopping: AbortSignal): Promise<void> {
    const stopped: Promise<unknown> = stopping.aborted ? Promise.resolve() : once(stopping, 'abort');
    const gaveUp = stopped.then(() => pause(READER_PATIENCE_MS)).then(() => true);
    if (await Promise.race([Promise.all(this.#pending).then(() => false), gaveUp])) this.lose('its reader is too slow');
  }

  async flushLogs(): Promise<void> {
    await this.#caughtUp;
    await Promise.race([this.#sinks[1].idle, pause(FLUSH_TIMEOUT_MS)]);
  }

  #offer(format: Format): (text: string) => void {
    const [, stderr] = this.#sinks;
    if (this.#isAllRaw) return writeStderr;
    return (text) => {
      const offer = (): void => void stderr.offer(format, bytesOf(text));
      if (this.#backlog) this.#backlog.push(offer);
      else offer();
    };
  }

  #formatOf(planned: ProcessPlan, fd: number): Format {
    const { name, output } = planned;
    // A sink tells its writers apart by their format functions, so each writer needs a new one.
    if (output === 'raw') return (bytes) => bytes;
    if (output === 'json') return asJson(name, fd === 1 ? 'stdout' : 'stderr');
    const colour = PALETTE[this.plan.processes.indexOf(planned) % PALETTE.length] ?? 'cyan';
    const label = painterFor(isTerminal(fd), this.host.env)(colour, `${name.padEnd(this.#nameWidth)} |`);
    const hasTerminal = this.terminalFor(planned)[fd === 1 ? 'stdout' : 'stderr'];
    return prefixed(`${label} `, { timestamps: planned.timestamps, hasTerminal });
  }
}
