// Wrappers with --replicas share a name. Each takes the lowest place that is free: NAME, NAME.2, NAME.3 and so on.
import { hasAppeared, hasSucceeded, type Peer, type PeerEnd } from './peer.js';

export const MAX_COPIES = 256;
/** While any copy lives, the best of their states is the name's. */
const LIVING_STATES = ['ready', 'started', 'waiting', 'stopping'] as const;

export function copyName(name: string, place: number): string {
  return place === 1 ? name : `${name}.${place}`;
}

/** What the copies amount to: ready when one is, ended when all have, and succeeded only if all have. */
export function mergeCopies(name: string, [first, ...others]: readonly [Peer, ...Peer[]]): Peer {
  const copies = [first, ...others].filter(hasAppeared);
  if (!others.some(hasAppeared)) return first;
  const living = LIVING_STATES.flatMap((state) => copies.filter((copy) => copy.state === state));
  const hasCodes = copies.every(({ exitCode }) => exitCode !== undefined);
  const exitCode = hasCodes ? (copies.find((copy) => copy.exitCode !== 0)?.exitCode ?? 0) : undefined;
  const isRetried = copies.some((copy) => copy.isRetried) || undefined;
  if (living[0]) return { ...living[0], name, exitCode, isRetried, copies: copies.length, previous: undefined };

  const ends = copies.flatMap(({ end }) => end ?? []);
  const worst =
    ends.find((end) => end.exitCode !== 0) ??
    ends.find((end) => !hasSucceeded(end)) ??
    ends.find(({ reached }) => reached === 'ready');
  const speaker = copies.find(({ end }) => end === worst) ?? copies[0] ?? first;
  const end = speaker.end && {
    ...speaker.end,
    id: idOf(name, ends),
    because: [...new Set(ends.flatMap(({ because }) => because))],
    isRetried,
  };
  const willRestart = copies.some((copy) => copy.willRestart) || speaker.willRestart;
  return { ...speaker, name, exitCode, isRetried, willRestart, end, copies: copies.length, previous: undefined };
}

/** Short, since it is published, and different whenever any one of the ends is. */
function idOf(name: string, ends: readonly PeerEnd[]): string {
  const hash = [...ends.map(({ id }) => id).join()].reduce(
    (sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 2 ** 47,
    0,
  );
  return `${name}@${ends.length}x${hash.toString(36)}`;
}
