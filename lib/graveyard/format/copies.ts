import { hasAppeared, hasSucceeded, type Peer, type PeerEnd } from './peer.js';

export const MAX_COPIES = 256;
/** While any copy lives, the shared name has the first of these states that a copy is in. */
const LIVING_STATES = ['ready', 'started', 'waiting', 'stopping'] as const;

/** Wrappers with --replicas share a name, and each copy takes the lowest free place: NAME, NAME.2, NAME.3 and so on. */
export function copyName(name: string, place: number): string {
  return place === 1 ? name : `${name}.${place}`;
}

/** Describes all copies as one peer, which is ready when any copy is, and has ended or succeeded when all have. */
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
  const worstCopy = copies.find(({ end }) => end === worst) ?? copies[0] ?? first;
  const end = worstCopy.end && {
    ...worstCopy.end,
    id: combinedId(name, ends),
    because: [...new Set(ends.flatMap(({ because }) => because))],
    isRetried,
  };
  const willRestart = copies.some((copy) => copy.willRestart) || worstCopy.willRestart;
  return { ...worstCopy, name, exitCode, isRetried, willRestart, end, copies: copies.length, previous: undefined };
}

/** The id changes whenever any copy's end does. It is a hash, because tombstones publish it and must stay small. */
function combinedId(name: string, ends: readonly PeerEnd[]): string {
  const hash = [...ends.map(({ id }) => id).join()].reduce(
    (sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 2 ** 47,
    0,
  );
  return `${name}@${ends.length}x${hash.toString(36)}`;
}
