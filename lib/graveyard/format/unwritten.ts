import { lstatSync, readlinkSync, symlinkSync, unlinkSync } from 'node:fs';
import { attempt } from '../../io/attempt.js';
import { WRAPPER_FAILED } from '../../log/exit-codes.js';
import type { Layout } from './layout.js';
import { FORMAT, type Tombstone } from './tombstone.js';

const NO_PLATFORM_RESTART = 'unknown';

/**
 * A wrapper that finds the disk full leaves a symbolic link, which takes no block, in place of its tombstone. Otherwise
 * a keystone would look late, and its sidecars would wait for ever. The link's target is the --platform-restart value.
 */
export function markUnwritten(
  layout: Layout,
  name: string,
  { PlatformRestart = NO_PLATFORM_RESTART }: Tombstone,
): void {
  clearUnwritten(layout, name);
  attempt(() => symlinkSync(PlatformRestart, layout.unwritten(name)));
}

export function clearUnwritten(layout: Layout, name: string): void {
  if (markedAt(layout, name) !== undefined) attempt(() => unlinkSync(layout.unwritten(name)));
}

/** The tombstone that the link stands for. */
export function readUnwritten(layout: Layout, name: string): Tombstone | undefined {
  const failedAt = markedAt(layout, name);
  if (failedAt === undefined) return undefined;
  const target = attempt(() => readlinkSync(layout.unwritten(name)));
  return {
    Format: FORMAT,
    PlatformRestart: target === NO_PLATFORM_RESTART ? undefined : target,
    Message: 'the graveyard was full',
    Reason: 'NeverStarted',
    ExitCode: WRAPPER_FAILED,
    Died: new Date(failedAt).toISOString(),
  };
}

function markedAt(layout: Layout, name: string): number | undefined {
  return attempt(() => lstatSync(layout.unwritten(name), { throwIfNoEntry: false })?.mtimeMs);
}
