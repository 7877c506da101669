import { readlinkSync } from 'node:fs';
import { attempt } from '../../io/attempt.js';
import { numberedEntries } from '../tree/procfs.js';

/**
 * The descriptors above 2 that the caller passed to this Node, where /proc shows them. Call it before opening any.
 * Node's own are event descriptors and pipes with both ends here, so a caller's that look like those are missed.
 */
export function inheritedDescriptors(): number[] {
  const open = numberedEntries('/proc/self/fd')
    .filter((fd) => fd > 2)
    .map((fd) => ({ fd, target: attempt(() => readlinkSync(`/proc/self/fd/${fd}`)) ?? '' }));
  const isNodes = (target: string): boolean =>
    target.startsWith('anon_inode:') ||
    (target.startsWith('pipe:') && open.filter((other) => other.target === target).length > 1);
  return open.filter(({ target }) => target !== '' && !isNodes(target)).map(({ fd }) => fd);
}
