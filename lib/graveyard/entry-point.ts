// How `docker exec … epitaph status` and a HEALTHCHECK find the group of a container's entry point. An `up` that is the
// entry point leaves a link to its graveyard, under a name that is unique to its process and container.
import { lstatSync, readlinkSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { listDirectory } from './format/layout.js';
import { now, pause } from '../io/time.js';
import { attempt } from '../log/errors.js';
import { childLister, readProc, statusOf } from '../process/tree/procfs.js';
import type { Environment } from '../values/basic.js';

const STARTING_UP_MS = 3000;
const POLL_MS = 20;
const TICK_MS = 10;

/** Whether the container runs this process: as PID 1, or below a shell, tini or dumb-init. `docker exec` does not count. */
export function isEntryPoint(pid: number): boolean {
  const session = statusOf(pid)?.session ?? 0;
  return pid === 1 || session === 1 || (statusOf(session)?.parent === 1 && statusOf(1)?.name === 'dumb-init');
}

/** Whether the signal that stops the container reaches this process. An init passes it on, and a shell does not. */
export function getsStopSignal(pid: number): boolean {
  return pid === 1 || (isEntryPoint(pid) && /init|tini|catatonit|epitaph/.test(statusOf(1)?.name ?? ''));
}

export function announceGroup(pid: number, graveyard: string, env: Environment): void {
  withdrawGroup(pid, env);
  if (isEntryPoint(pid)) linksOf(pid, env).some((link) => attempt(() => symlinkSync(graveyard, link) ?? true));
}

export function withdrawGroup(pid: number, env: Environment): void {
  if (isEntryPoint(pid)) for (const link of linksOf(pid, env)) attempt(() => rmSync(link));
}

/** The graveyard of the group that this container's entry point runs, if it runs one. */
export async function findGroup(env: Environment): Promise<string | undefined> {
  const patience = [1, ...childLister()(1)].some(isStartingUp) ? STARTING_UP_MS : 0;
  for (const deadline = now() + patience; ; await pause(POLL_MS)) {
    const [graveyard] = placesOf(env).flatMap((place) =>
      listDirectory(place).flatMap((name) => follow(place, name) ?? []),
    );
    if (graveyard !== undefined || now() >= deadline) return graveyard;
  }
}

/** `docker run -d` returns before `up` has read its file. */
function isStartingUp(pid: number): boolean {
  const ticks = (statusOf(process.pid)?.startTime ?? 0) - (statusOf(pid)?.startTime ?? 0);
  return (
    ticks * TICK_MS < STARTING_UP_MS &&
    /epitaph[^/\0]*\0up\0/.test(readProc(`/proc/${pid}/cmdline`)) &&
    isEntryPoint(pid)
  );
}

/** Anyone may write to these places, so a link counts only if root or the user of that `up` owns it. */
function follow(place: string, name: string): string | undefined {
  const pid = Number(/^epitaph-up\.(\d+)\./.exec(name)?.[1]);
  if (!pid || name !== nameOf(pid) || !isEntryPoint(pid)) return undefined;
  const link = join(place, name);
  return attempt(() =>
    [0, statSync(`/proc/${pid}`).uid].includes(lstatSync(link).uid) ? readlinkSync(link) : undefined,
  );
}

/** /dev/shm is first, since an entry script may set a TMPDIR that `docker exec` does not get. */
function placesOf(env: Environment): string[] {
  return ['/dev/shm', '/tmp', ...(env.TMPDIR ? [resolve(env.TMPDIR)] : [])];
}

function linksOf(pid: number, env: Environment): string[] {
  return placesOf(env).map((place) => join(place, nameOf(pid)));
}

/** The containers of a pod share /dev/shm, and one that is restarted may find its old /tmp. */
function nameOf(pid: number): string {
  const namespace = attempt(() => readlinkSync('/proc/self/ns/pid').replace(/\D/g, ''));
  return ['epitaph-up', pid, statusOf(pid)?.startTime, namespace].join('.');
}
