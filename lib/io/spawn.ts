import { execa, type Options, type ResultPromise } from 'execa';
import type { Environment } from '../values/basic.js';

/** The user that a process runs as. */
export interface User {
  uid: number;
  gid: number;
  /** All of the user's groups, including `gid`. */
  groups: number[];
}

/** Whom a wrapper's hooks and probes run as. */
export interface RunAs {
  user: User;
  /** The executable, which changes the user for them: see init/user.c. In the npm package, Node does that. */
  init: string | undefined;
}

/** A user as the init reads it. */
export function idsOf({ uid, gid, groups }: User): string {
  return [uid, gid, ...groups].join(' ');
}

export interface SpawnOptions {
  /** The whole environment: nothing of the supervisor's own is added. */
  env: Environment;
  /** One entry for each descriptor from 0 on. A number is a descriptor of ours. */
  stdio: readonly ('ignore' | 'inherit' | 'pipe' | number)[];
  /** Whether the program leads a session of its own. */
  detached: boolean;
  /** By default the program inherits our directory, even if that was removed: see `inheritedDirectory` in the build. */
  cwd?: string | undefined;
  argv0?: string;
  uid?: number;
  gid?: number;
}

/**
 * Starts a program, with no shell. The result never rejects, and has no pid if the program could not be started.
 * Left to its defaults, execa would install signal handlers, and follow each signal with a KILL of its own.
 */
export function spawn(file: string, args: readonly string[], { stdio, ...options }: SpawnOptions): ResultPromise {
  return execa(file, args, {
    ...options,
    stdio: stdio as Options['stdio'],
    extendEnv: false,
    buffer: false,
    forceKillAfterDelay: false,
    cleanup: false,
    reject: false,
  });
}

/** Runs a tool with no input or output, and resolves with whether it succeeded. */
export async function runTool(
  file: string,
  args: readonly string[],
  options: Omit<SpawnOptions, 'stdio'>,
): Promise<boolean> {
  return !(await spawn(file, args, { ...options, stdio: ['ignore', 'ignore', 'ignore'] })).failed;
}

/** Loads execa ahead of its first use, because loading takes long enough for a signal to arrive meanwhile. */
export function preloadSpawn(): void {
  execa({});
}
