import { mkdtempSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Environment } from '../config/environment.js';
import { errorCause, Failure } from '../log/errors.js';

/** A fresh directory that only this user can enter. */
export function makeGraveyard(env: Environment): string {
  const failures: string[] = [];
  for (const parent of new Set([env.TMPDIR || '/tmp', '/tmp', '/dev/shm'])) {
    try {
      return mkdtempSync(resolve(parent, 'epitaph-up-'));
    } catch (error) {
      failures.push(`${parent} (${errorCause(error)})`);
    }
  }
  throw new Failure(`cannot make a graveyard in ${failures.join(', ')}: mount a writable volume and set TMPDIR to it`);
}
