import { SIGNALS } from '../../config/signals.js';
import { pause } from '../../io/deadline.js';
import { trySignal } from '../../io/send-signal.js';
import type { Leftover, ProcessEvent } from '../child.js';
import { pipesOf } from './pipes.js';
import type { ProcessTree } from './process-tree.js';
import { type ProcessStatus, readProc, statusOf } from './procfs.js';

const POLL_MS = { first: 2, slowest: 50 };
/** Where the kernel keeps a process whose reader is slow: on a pipe, a socket or a terminal. */
const BLOCKED_ON_OUTPUT = /pipe_write|sock_alloc_send|stream_wait_memory|tty_write/;

/** What `poll` says of a process's stdin and stdout, where they are pipes. */
export interface PipeStates {
  hasUnreadInput: boolean;
  isOutputFull: boolean;
  isOutputBroken: boolean;
}

export interface LeftoverOptions {
  tree: ProcessTree;
  /** The child's parent. */
  wrapper: number;
  /** The process group and the session in which the child ran. */
  group: number | undefined;
  session: number | undefined;
  /** Only the init can do this. */
  pollPipes?: (pid: number) => Promise<PipeStates>;
}

/** Reports what the child has left behind, until `signal` is aborted. It decides nothing. */
export async function watchLeftovers(
  options: LeftoverOptions,
  emit: (event: ProcessEvent) => void,
  signal: AbortSignal,
): Promise<void> {
  let work = new Map<number, string>();
  let last: string | undefined;
  for (let delay = POLL_MS.first; !signal.aborted; delay = Math.min(delay * 2, POLL_MS.slowest)) {
    const pids = options.tree();
    const before = work;
    const statuses = pids.flatMap((pid) => statusOf(pid) ?? []);
    work = new Map(statuses.map((status) => [status.pid, workDoneBy(status)]));
    const hasWorked = (pid: number): boolean => before.size > 0 && before.get(pid) !== work.get(pid);
    const processes = [
      ...pids.filter((pid) => pid < 0).map(wholeGroup),
      ...(await describe(statuses, options, hasWorked)),
    ];
    const text = JSON.stringify(processes);
    // One that ended during the walk may have left orphans that only the next walk finds.
    const isComplete = processes.length > 0 || pids.length === 0;
    if (isComplete && text !== last && !signal.aborted) emit({ type: 'leftovers', processes });
    if (isComplete) last = text;
    await pause(delay, signal);
  }
}

async function describe(
  statuses: readonly ProcessStatus[],
  { wrapper, group, session, pollPipes }: LeftoverOptions,
  hasWorked: (pid: number) => boolean,
): Promise<Leftover[]> {
  const looks = await Promise.all(
    statuses.map(async (status) => {
      const isDetached = status.session !== session;
      const pipes = pipesOf(status.pid, wrapper);
      const hasInput = !isDetached && pipes !== undefined && pipes.inputs.length > 0;
      const states = hasInput ? await pollPipes?.(status.pid) : undefined;
      // Python's Popen(stdin=PIPE, stdout=PIPE) leaves a server whose stdout nobody reads. That is no filter.
      const kind = pipes?.readsNamedPipe ? 'named' : 'stdin';
      const readsPipe: Leftover['readsPipe'] =
        !pipes && !isDetached ? 'unknown' : hasInput && !states?.isOutputBroken ? kind : 'no';
      return { status, isDetached, pipes, states, readsPipe };
    }),
  );
  const fedPipes = new Set(looks.flatMap(({ readsPipe, pipes }) => (readsPipe === 'no' ? (pipes?.outputs ?? []) : [])));
  return looks.map(({ status, isDetached, pipes, states, readsPipe }) => {
    const { pid, parent, name, state, ignoredSignals, caughtSignals } = status;
    const isRunnable = state === 'R' || state === 'D';
    const isBlocked = states?.isOutputFull === true || BLOCKED_ON_OUTPUT.test(readProc(`/proc/${pid}/wchan`));
    return {
      pid,
      parent,
      name,
      isInGroup: status.group === group,
      isDetached,
      ignoredSignals,
      caughtSignals,
      isRunnable,
      readsPipe,
      isFed: pipes?.inputs.some((id) => fedPipes.has(id)) ?? false,
      isAtWork: isRunnable || isBlocked || hasWorked(pid) || states?.hasUnreadInput === true,
    };
  });
}

function workDoneBy({ pid, cpu }: ProcessStatus): string {
  return `${cpu} ${/^wchar: \d+/m.exec(readProc(`/proc/${pid}/io`))?.[0]}`;
}

function wholeGroup(pid: number): Leftover {
  const unknown = {
    isDetached: false,
    ignoredSignals: 0,
    caughtSignals: 0,
    isRunnable: false,
    isFed: false,
    isAtWork: false,
  };
  return { pid, parent: 0, name: 'its process group', isInGroup: true, readsPipe: 'unknown', ...unknown };
}

export function signalLeftovers(leftovers: readonly Pick<Leftover, 'pid' | 'name'>[], signal: number): ProcessEvent {
  const results = leftovers.map(({ pid, name }) => ({
    label: pid < 0 ? name : `${name} (pid ${pid})`,
    error: trySignal(pid, signal),
  }));
  // One that is suspended could not act on the signal.
  if (signal !== SIGNALS.SIGKILL) for (const { pid } of leftovers) trySignal(pid, SIGNALS.SIGCONT);
  const labels = (wanted: string | undefined): string[] =>
    results.filter(({ error }) => error === wanted).map(({ label }) => label);
  return { type: 'leftovers-signalled', signal, reached: labels(undefined), refused: labels('EPERM') };
}
