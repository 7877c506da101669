import { execa, type Options, type ResultPromise } from 'execa';
import type { Environment } from '../config/environment.js';

export interface SpawnOptions {
  /** The whole environment: nothing of the supervisor's own is added. */
  env: Environment;
  /** One entry for each descriptor from 0 on. A number is a descriptor of ours. */
  stdio: readonly ('ignore' | 'inherit' | 'pipe' | number)[];
  /** Whether it leads a session of its own. */
  detached: boolean;
  /** Without it the program inherits ours, which need have no path: see `inheritedDirectory` in the build. */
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

/** The library loads on first use, which takes long enough for a signal to come meanwhile. */
export function preloadSpawn(): void {
  execa({});
}
