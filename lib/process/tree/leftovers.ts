import { lstatSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { trySignal } from '../../io/signals.js';
import { pause } from '../../io/time.js';
import { attempt } from '../../log/errors.js';
import { SIGNALS } from '../../values/signals.js';
import type { Leftover, LeftoverWatch, ProcessEvent, SignalScope } from '../child.js';
import type { ProcessTree } from './process-tree.js';
import { type ProcessStatus, statusOf } from './procfs.js';

const FIRST_POLL_MS = 2;
/** Polling slows down to these intervals, since `--leftovers wait` may wait months for a daemon. */
const SLOWEST_POLL_MS: Record<LeftoverWatch, number> = { changes: 50, end: 250 };

export interface LeftoverOptions {
  tree: ProcessTree;
  /** The pid of the child's parent. */
  wrapper: number;
  /** The process group and the session in which the child ran. */
  group: number | undefined;
  session: number | undefined;
  /** Only the init can answer these two. */
  isOutputBroken?: (pid: number) => Promise<boolean>;
  lastOrphanCode?: () => Promise<number>;
}

/** Reports what the child has left behind, until `signal` is aborted. It decides nothing. */
export async function watchLeftovers(
  options: LeftoverOptions,
  watch: LeftoverWatch,
  emit: (event: ProcessEvent) => void,
  signal: AbortSignal,
): Promise<void> {
  let last = '[]';
  for (let delay = FIRST_POLL_MS; !signal.aborted; delay = Math.min(delay * 2, SLOWEST_POLL_MS[watch])) {
    const pids = options.tree();
    if (pids.length === 0) {
      const lastCode = await options.lastOrphanCode?.();
      return signal.aborted ? undefined : emit({ type: 'leftovers', processes: [], lastCode });
    }
    const processes = watch === 'changes' ? await describe(pids, options) : [];
    const text = JSON.stringify(processes);
    // An empty list is not reported here: a process that ended during the walk may have left orphans that only the next
    // walk finds.
    if (processes.length > 0 && text !== last && !signal.aborted) emit({ type: 'leftovers', processes });
    last = text;
    await pause(delay, signal);
  }
}

async function describe(pids: readonly number[], options: LeftoverOptions): Promise<Leftover[]> {
  const statuses = pids.flatMap((pid) => statusOf(pid) ?? []);
  const pipes = new Map(statuses.map(({ pid }) => [pid, pipesOf(pid, options.wrapper)]));
  const writersTo = (id: string): number[] => pids.filter((pid) => pipes.get(pid)?.outputs.includes(id));
  const processes = statuses.map(async (status): Promise<Leftover> => {
    const { pid, parent, name, ignoredSignals, caughtSignals, isRunnable } = status;
    const isDetached = status.session !== options.session;
    return {
      pid,
      parent,
      name,
      isInGroup: status.group === options.group,
      isDetached,
      ignoredSignals,
      caughtSignals,
      isRunnable,
      readsPipe: isDetached ? 'no' : await pipeUseOf(status, pipes.get(pid), options),
      writers: pipes.get(pid)?.inputs.flatMap(writersTo) ?? [],
    };
  });
  return [...pids.filter((pid) => pid < 0).map(wholeGroup), ...(await Promise.all(processes))];
}

async function pipeUseOf(
  { pid, isRunnable, hasExeced }: ProcessStatus,
  pipes: Pipes | undefined,
  { isOutputBroken }: LeftoverOptions,
): Promise<Leftover['readsPipe']> {
  if (!pipes) return 'unknown';
  if (pipes.holdsBothEnds && isRunnable && !hasExeced) return 'soon';
  // Python's Popen(stdin=PIPE, stdout=PIPE) leaves a server whose stdout nobody reads. That is no filter.
  if (pipes.inputs.length === 0 || (await isOutputBroken?.(pid))) return 'no';
  return pipes.readsNamedPipe ? 'named' : 'stdin';
}

function wholeGroup(pid: number): Leftover {
  const unknown = { isDetached: false, ignoredSignals: 0, caughtSignals: 0, isRunnable: false, writers: [] };
  return { pid, parent: 0, name: 'its process group', isInGroup: true, readsPipe: 'unknown', ...unknown };
}

export function signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): ProcessEvent {
  const results = leftovers.map(({ pid, name }) => ({
    label: pid < 0 ? name : `${name} (pid ${pid})`,
    error: trySignal(pid, signal),
  }));
  // A suspended process could not act on the signal.
  if (signal !== SIGNALS.SIGKILL) for (const { pid } of leftovers) trySignal(pid, SIGNALS.SIGCONT);
  const labels = (wanted: string | undefined): string[] =>
    results.filter(({ error }) => error === wanted).map(({ label }) => label);
  return { type: 'leftovers-signalled', signal, reached: labels(undefined), refused: labels('EPERM') };
}

/**
 * By default only the topmost leftovers get the signal: a daemon controls its own workers, and a `tee` that reads its
 * output must finish.
 */
export async function signalSuccessors(
  options: LeftoverOptions,
  signal: number,
  scope: SignalScope | 'detached',
): Promise<ProcessEvent> {
  const leftovers = await describe(options.tree(), options);
  const pids = new Set(leftovers.map(({ pid }) => pid));
  const topmost = leftovers.filter(({ parent, writers }) => !pids.has(parent) && writers.length === 0);
  const targets = { group: leftovers, child: topmost, detached: topmost.filter(({ isInGroup }) => !isInGroup) }[scope];
  const errors = targets.map(({ pid }) => trySignal(pid, signal));
  return { type: 'child-signalled', error: errors.find((error) => error === 'EPERM') };
}

/** A filter has few descriptors, and a server with thousands is not worth reading them all. */
const MAX_DESCRIPTORS = 256;
const OWNER_READS = 0o400;
const OWNER_WRITES = 0o200;

/** The pipes that a process holds, by an id that is the same at both ends. */
interface Pipes {
  /**
   * Its stdin, and any named pipe that it reads. Other read ends do not count, since programs use them to talk to their
   * own children.
   */
  inputs: string[];
  outputs: string[];
  readsNamedPipe: boolean;
  holdsBothEnds: boolean;
}

/** Returns undefined for a process that the supervisor may not inspect. `wrapper` is the child's parent. */
function pipesOf(pid: number, wrapper: number): Pipes | undefined {
  const ownStdin = attempt(() => idOf(statSync(`/proc/${wrapper}/fd/0`)));
  const read = (): Pipes | undefined => readPipes(pid, ownStdin);
  return read() ?? attempt(() => asOwnerOf(pid, read));
}

/** Root without CAP_SYS_PTRACE, as in Docker, may inspect a process that `gosu` started only as that process's user. */
function asOwnerOf<Result>(pid: number, read: () => Result): Result | undefined {
  if (process.geteuid?.() !== 0) return undefined;
  const { uid, gid } = statSync(`/proc/${pid}`);
  const ownGroup = process.getegid?.() ?? 0;
  try {
    process.setegid?.(gid);
    process.seteuid?.(uid);
    return read();
  } finally {
    process.seteuid?.(0);
    process.setegid?.(ownGroup);
  }
}

function readPipes(pid: number, ownStdin: string | undefined): Pipes | undefined {
  const descriptors = attempt(() => readdirSync(`/proc/${pid}/fd`))?.slice(0, MAX_DESCRIPTORS);
  if (!descriptors) return undefined;

  const pipes: Pipes = { inputs: [], outputs: [], readsNamedPipe: false, holdsBothEnds: false };
  const readEnds: string[] = [];
  let mayInspect = descriptors.length === 0;
  // Stdin is read last, since a fork may move its pipe there meanwhile, and the pipe must be seen in one place or the other.
  for (const fd of descriptors.reverse()) {
    const path = `/proc/${pid}/fd/${fd}`;
    const target = attempt(() => readlinkSync(path));
    mayInspect ||= target !== undefined;
    const isNamed = target?.startsWith('/');
    const stats = isNamed || target?.startsWith('pipe:') ? attempt(() => statSync(path)) : undefined;
    if (!stats?.isFIFO()) continue;
    // The link's own mode shows how the descriptor was opened.
    const mode = attempt(() => lstatSync(path).mode) ?? 0;
    if (mode & OWNER_WRITES) pipes.outputs.push(idOf(stats));
    else if (mode & OWNER_READS) {
      readEnds.push(idOf(stats));
      if (fd !== '0' && !isNamed) continue;
      pipes.inputs.push(idOf(stats));
      pipes.readsNamedPipe ||= isNamed === true;
    }
  }
  if (!mayInspect) return undefined;
  pipes.holdsBothEnds = readEnds.some((id) => pipes.outputs.includes(id));
  return { ...pipes, inputs: pipes.inputs.filter((id) => id !== ownStdin && !pipes.outputs.includes(id)) };
}

function idOf({ dev, ino }: { dev: number; ino: number }): string {
  return `${dev}:${ino}`;
}
