import type { Tombstone } from '../graveyard/format/tombstone.js';

export interface MemberResult {
  name: string;
  code: number;
  tombstone: Tombstone | undefined;
  /** When `up` saw its wrapper exit. */
  seenAt: number;
}

/** Wrappers exit in any order, so their tombstones say which failure came first and which only followed from another. */
export function firstFailure(outcomes: readonly MemberResult[]): MemberResult | undefined {
  const failures = outcomes.filter(({ code }) => code !== 0);
  const follows = ({ tombstone }: MemberResult): number =>
    Number(failures.some(({ name }) => tombstone?.Because?.includes(name)));
  const time = ({ tombstone, seenAt }: MemberResult): number => (tombstone?.Died ? Date.parse(tombstone.Died) : seenAt);
  return failures.toSorted((a, b) => follows(a) - follows(b) || time(a) - time(b))[0];
}
