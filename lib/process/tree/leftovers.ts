import { SIGNALS } from '../../config/signals.js';
import { pause } from '../../io/deadline.js';
import { trySignal } from '../../io/send-signal.js';
import type { Leftover, LeftoverWatch, ProcessEvent, SignalScope } from '../child.js';
import { type Pipes, pipesOf } from './pipes.js';
import type { ProcessTree } from './process-tree.js';
import { type ProcessStatus, statusOf } from './procfs.js';

const FIRST_POLL_MS = 2;
/** A daemon that is waited for may run for months. */
const SLOWEST_POLL_MS: Record<LeftoverWatch, number> = { changes: 50, end: 250 };

export interface LeftoverOptions {
  tree: ProcessTree;
  /** The child's parent. */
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
    // One that ended during the walk may have left orphans that only the next walk finds.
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
  // One that is suspended could not act on the signal.
  if (signal !== SIGNALS.SIGKILL) for (const { pid } of leftovers) trySignal(pid, SIGNALS.SIGCONT);
  const labels = (wanted: string | undefined): string[] =>
    results.filter(({ error }) => error === wanted).map(({ label }) => label);
  return { type: 'leftovers-signalled', signal, reached: labels(undefined), refused: labels('EPERM') };
}

/** A daemon's workers take their orders from it, and the `tee` behind it was never meant. */
export async function signalSuccessors(
  options: LeftoverOptions,
  signal: number,
  scope: SignalScope | 'detached',
): Promise<ProcessEvent> {
  const leftovers = await describe(options.tree(), options);
  const pids = new Set(leftovers.map(({ pid }) => pid));
  const heads = leftovers.filter(({ parent, writers }) => !pids.has(parent) && writers.length === 0);
  const targets = { group: leftovers, child: heads, detached: heads.filter(({ isInGroup }) => !isInGroup) }[scope];
  const errors = targets.map(({ pid }) => trySignal(pid, signal));
  return { type: 'child-signalled', error: errors.find((error) => error === 'EPERM') };
}
