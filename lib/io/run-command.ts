import type { Socket } from 'node:net';
import { errorCode } from '../log/errors.js';
import type { Environment } from '../values/basic.js';
import { SIGNALS } from '../values/signals.js';
import type { ExecTarget } from '../values/targets.js';
import { hasSpareDescriptors, holdDirectory } from './descriptors.js';
import type { Pipe } from './pipe.js';
import { type CommandSessions, sendSignal } from './signals.js';
import { idsOf, type RunAs, spawn, type SpawnOptions } from './spawn.js';
import { pause } from './time.js';

/**
 * A process that a command left behind may hold its pipes open, so they are read only this many times after its exit.
 */
const READS_AFTER_EXIT = 50;

/** A descriptor of ours that a command writes to, or a function that resolves once it has written these bytes. */
export type CommandOutput = number | ((bytes: Uint8Array) => unknown);

/** Where and as whom a wrapper's hooks and probes run. */
export interface CommandContext {
  /** The app's environment, less the variables that the child does not inherit. */
  env: Environment;
  sessions: CommandSessions;
  /** For a process of a group, which need not share its directory with the supervisor. */
  cwd?: string | undefined;
  runAs?: RunAs | undefined;
  /** With env files, gives the environment as they are now. */
  readEnv?: (() => Promise<Environment>) | undefined;
}

interface CommandOptions extends CommandContext {
  /** Gets stdout and stderr. Without it they are discarded. */
  onOutput?: CommandOutput;
  /** A descriptor that gets stderr in place of `onOutput`. */
  stderr?: number | undefined;
  /** Carries the output to an `onOutput` that is a function. */
  pipe?: Pipe | undefined;
  onSpawn?: ((session: number) => void) | undefined;
  /** What becomes of processes that outlive a command which has ended by itself. */
  leftovers: 'kill' | 'keep';
}

/** Runs a command in a process group of its own, which an abort kills. Rejects unless it exits 0. */
export async function runCommand(
  { argv }: ExecTarget,
  { env, sessions, cwd, runAs, onOutput, stderr, pipe, onSpawn, leftovers }: CommandOptions,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  const copy = typeof onOutput === 'function' ? onOutput : undefined;
  const output = pipe?.writeEnd ?? (typeof onOutput === 'function' ? 'pipe' : (onOutput ?? 'ignore'));
  // When descriptors run out, execa throws an error that its caller cannot catch.
  if (!hasSpareDescriptors(output === 'pipe' ? 7 : 3)) throw new Error('could not start (EMFILE): raise ulimit -n');
  const { prefix, ...where } = placeOf(cwd, runAs);
  const [file = '', ...args] = [...prefix, ...argv];
  const subprocess = spawn(file, args, {
    env,
    ...where,
    stdio: ['ignore', output, stderr ?? output],
    detached: true,
  });
  pipe?.closeWriteEnd();
  const { pid } = subprocess;
  if (pid === undefined) throw new Error(explainSpawnFailure(errorCode(await subprocess)));

  onSpawn?.(pid);
  sessions.note(pid, true);
  const killGroup = (): void => void sendSignal(-pid, SIGNALS.SIGKILL);
  signal.addEventListener('abort', killGroup);
  const pipes = [pipe?.reader, subprocess.stdout, subprocess.stderr].flatMap((one) => (one as Socket | null) ?? []);
  const writes: unknown[] = [];
  const copies = pipes.map(async (one, place) => {
    for await (const bytes of one) await (writes[place] = copy?.(bytes as Buffer));
  });
  let isCopied = false;
  const copied = Promise.allSettled(copies).then(() => (isCopied = true));

  const failure = await new Promise<string | undefined>((resolve) => {
    subprocess.once('exit', (code, endedBy) => {
      sessions.note(pid, false);
      if (leftovers === 'keep') signal.removeEventListener('abort', killGroup);
      resolve(code === 0 ? undefined : endedBy ? `killed by ${endedBy}` : `exit ${code}`);
    });
  });
  for (let reads = 0; reads < READS_AFTER_EXIT && !isCopied; reads++) {
    await Promise.race([copied, pause(1)]);
    await Promise.all(writes);
  }
  for (const one of pipes) one.unref();
  if (failure) throw new Error(failure);
}

/**
 * The init enters the directory after it has changed user, since the supervisor may not be allowed in. A directory that
 * has lost its path is reached through the supervisor's descriptor, before that change.
 */
function placeOf(cwd: string | undefined, runAs: RunAs | undefined): Partial<SpawnOptions> & { prefix: string[] } {
  const held = cwd && holdDirectory(cwd);
  if (!runAs?.init) return { prefix: [], cwd: held, ...(runAs && { uid: runAs.user.uid, gid: runAs.user.gid }) };
  const prefix = [runAs.init, idsOf(runAs.user), (held === cwd && cwd) || ''];
  return { prefix, argv0: 'epitaph:run-as', cwd: held === cwd ? undefined : held };
}

function explainSpawnFailure(code = 'EINVAL'): string {
  if (code === 'ENOENT') return 'command not found';
  return code === 'EACCES' ? 'permission denied' : `could not start (${code})`;
}
