import { closeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import type { Flags } from '../config/arguments.js';
import { OPTION_NAMES, variableOf } from '../config/options.js';
import { SIGNALS } from '../config/signals.js';
import { spawn } from '../io/spawn.js';
import { errorCode } from '../log/errors.js';
import { WRAPPER_FAILED, killedBy } from '../log/exit-codes.js';
import type { Host } from '../process/host.js';
import { sessionTree } from '../process/tree/process-tree.js';
import { sendSignal } from '../io/send-signal.js';
import { OWN_NAME } from './plan.js';
import type { Pipe } from './pipes.js';
import type { Plan } from './plan.js';
import type { ProcessPlan } from './plan.js';

const OUTER_OPTIONS = new Set(OPTION_NAMES.map((option) => variableOf(option)));

export interface MemberEnd {
  code: number;
  /** The system's error, if it could not be started at all. */
  spawnError?: string;
}

export interface Member {
  name: string;
  /** Its stdout and stderr. */
  outputs: Readable[];
  ended: Promise<MemberEnd>;
  /** Silent once it has ended. */
  terminate(): void;
  /** KILL to it and to all below it. */
  kill(): void;
}

export interface GroupOptions {
  host: Host;
  plan: Plan;
  graveyard: string;
}

/** `pipes` are for its stdout and stderr. Without them it gets sockets. */
export function startWrapper(process: ProcessPlan, { host, plan, graveyard }: GroupOptions, pipes: Pipe[]): Member {
  const [program, ...ownArgs] = host.selfCommand;
  const inherited = Object.entries(host.env).filter(
    ([name]) => !OUTER_OPTIONS.has(name) && !name.startsWith('KUBEXIT_'),
  );
  const { cwd, name } = process;
  const subprocess = spawn(program, [...ownArgs, ...wrapArguments(process, plan), '--', ...process.command], {
    env: { ...Object.fromEntries(inherited), ...(cwd && { PWD: cwd }), ...process.env, EPITAPH_GRAVEYARD: graveyard },
    cwd,
    stdio: ['ignore', pipes[0]?.writeFd ?? 'pipe', pipes[1]?.writeFd ?? 'pipe'],
    // Out of the terminal's reach: Ctrl-C would stop all of them at once, in no order.
    detached: true,
  });
  for (const { writeFd } of pipes) closeSync(writeFd);

  let { pid } = subprocess;
  const ended = new Promise<MemberEnd>((resolve) => {
    if (pid === undefined)
      void subprocess.then((result) => resolve({ code: WRAPPER_FAILED, spawnError: errorCode(result) ?? 'EINVAL' }));
    // Not execa's own promise, which waits for the output to end: an orphan may hold that open.
    subprocess.once('exit', (code, signal) => {
      pid = undefined;
      resolve({ code: signal ? killedBy(SIGNALS[signal]) : (code ?? WRAPPER_FAILED) });
    });
  });
  return {
    name,
    outputs:
      pipes.length > 0
        ? pipes.map(({ reader }) => reader)
        : [subprocess.stdout, subprocess.stderr].flatMap((stream) => stream ?? []),
    ended,
    terminate: () => void (pid !== undefined && sendSignal(pid, SIGNALS.SIGTERM)),
    kill(): void {
      if (pid === undefined) return;
      for (const member of sessionTree({ pid, ownGroup: true })()) sendSignal(member, SIGNALS.SIGKILL);
    },
  };
}

/**
 * Every process needs `up`, so all stop if it is killed. Among roles it is the first sidecar: the one place in which
 * nobody waits for it to leave.
 */
function wrapArguments({ name, flags }: ProcessPlan, { keystones, sidecars }: Plan): string[] {
  const all: Flags = {
    name: [name],
    ...(keystones.length > 0 && { keystones, sidecars: [OWN_NAME, ...sidecars] }),
    ...flags,
    'vital-deps': [...(flags['vital-deps'] ?? []), OWN_NAME],
  };
  return Object.entries(all).flatMap(([option, items]) => items.map((item) => `--${option}=${item}`));
}
