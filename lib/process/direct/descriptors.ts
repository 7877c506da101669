import { readFileSync, readlinkSync } from 'node:fs';
import { attempt } from '../../io/attempt.js';
import { numberedEntries } from '../tree/procfs.js';

/**
 * The descriptors above 2 that the caller passed to this Node, where /proc shows them. Call it before opening any.
 * Node's own are event descriptors and pipes with both ends here, so a caller's that look like those are missed.
 */
export function inheritedDescriptors(): number[] {
  const open = numberedEntries('/proc/self/fd')
    .filter((fd) => fd > 2)
    .map((fd) => ({ fd, target: targetOf(fd) }));
  const isNodes = (target: string): boolean =>
    target.startsWith('anon_inode:') ||
    (target.startsWith('pipe:') && open.filter((other) => other.target === target).length > 1);
  return open.filter(({ target }) => target !== '' && !isNodes(target)).map(({ fd }) => fd);
}

/** Those that this Node may close once the child has them. */
export function closableDescriptors(stdio: readonly number[], inherited: readonly number[]): number[] {
  // What Node's own options or a preloaded module have opened looks inherited, and is still in use.
  const options = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  const hasCompany =
    process.channel !== undefined || /(^|\s)(-r|--require|--import|--inspect|--\S*loader)/.test(options);
  const all = [...stdio, ...(hasCompany ? [] : inherited)];
  // A child inherits no fcntl lock, so one that the caller took is ours to keep, and any close of that file would drop it.
  const locked = [...stdio, ...inherited].filter((fd) =>
    attempt(() => readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8').includes('POSIX')),
  );
  return all.filter((fd) => !locked.some((other) => targetOf(other) === targetOf(fd)));
}

function targetOf(fd: number): string {
  return attempt(() => readlinkSync(`/proc/self/fd/${fd}`)) ?? '';
}
