// Spare file descriptors, and what it takes to keep hold of a directory.
import { closeSync, constants, existsSync, openSync } from 'node:fs';
import { resolve } from 'node:path';
import { attempt, errorCode } from '../log/errors.js';

/** In a directory with this bit, such as /tmp, no user can replace another's files. */
export const STICKY = 0o1000;

/** Whether `count` more files can be opened. It has to try, because Node has no call that gives the limit. */
export function hasSpareDescriptors(count: number): boolean {
  const opened: number[] = [];
  try {
    while (opened.length < count) opened.push(openSync('/dev/null', 'r'));
    return true;
  } catch (error) {
    return errorCode(error) !== 'EMFILE';
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}

const heldDirectories = new Map<string, number>();

/**
 * Returns a path to the directory that was last seen at `path`, even if it has been renamed or removed since. A process
 * stays in its directory, so its probes and hooks must still find it.
 */
export function holdDirectory(path: string): string {
  const last = heldDirectories.get(path);
  const fd = attempt(() => openSync(path, constants.O_DIRECTORY));
  if (fd === undefined) return last !== undefined && existsSync('/proc/self/fd') ? `/proc/self/fd/${last}` : path;
  if (last !== undefined) closeSync(last);
  heldDirectories.set(path, fd);
  return path;
}

/**
 * Resolves a path against a process's `cwd`. Without one the path stays relative, since our own directory may be gone.
 */
export function pathFrom(cwd: string | undefined, path: string): string {
  return cwd ? resolve(holdDirectory(cwd), path) : path;
}
