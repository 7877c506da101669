import { hostname } from 'node:os';
import { isName } from '../../config/values.js';
import { copyName, MAX_COPIES } from '../format/copies.js';
import { describePeer } from '../format/peer.js';
import { Runs } from '../format/runs.js';
import type { Tombstone } from '../format/tombstone.js';
import { readTombstone } from '../read/read-tombstone.js';
import { claimName } from './claim.js';
import { type Claimed, type ClaimOptions, NameHeld } from './instance.js';

/** Copies that are started together appear within this long of each other. */
const TOGETHER_MS = 2000;

/** Takes the lowest place among the copies of a name that is free. A container that is retried goes back to its own. */
export async function claimCopy(options: ClaimOptions): Promise<Claimed> {
  const { name: shared, layout, log } = options;
  const about = { ...options.about, CopyOf: shared, Host: hostname() };
  const places = Array.from({ length: MAX_COPIES }, (_, index) => copyName(shared, index + 1)).filter(isName);
  const earlier = new Map<string, Tombstone>();
  for (const name of places) {
    const { tombstone } = await readTombstone(layout.tombstone(name));
    if (!tombstone) break;
    earlier.set(name, tombstone);
  }
  const copies = [...earlier].filter(([, { CopyOf }]) => CopyOf === shared);
  const own = copies.filter(([name, tombstone]) => isRetriedHere(name, tombstone)).map(([name]) => name);
  const runs = new Runs(layout);

  for (const name of new Set([...own, ...places])) {
    const { tombstone } = await readTombstone(layout.tombstone(name));
    const isStrangers = tombstone !== undefined && tombstone.CopyOf !== shared;
    if ((isStrangers && name !== shared) || (tombstone && isOfSibling(tombstone, runs))) continue;
    try {
      // A later copy has found an earlier one in this run, so the run goes on.
      const guessesRuns = options.guessesRuns && (name === shared || own.includes(name));
      const claimed = await claimName({ ...options, name, about, guessesRuns });
      if (name !== shared) log('info', `${shared} has copies: this copy is ${name}`);
      return claimed;
    } catch (error) {
      if (!(error instanceof NameHeld)) throw error;
      options.checkInterrupt();
      // Nobody would look for the copies of a wrapper that allows none.
      if (isStrangers)
        throw new NameHeld(`the name ${shared} is held by a wrapper that allows no copies: give it --replicas yes too`);
    }
  }
  throw new NameHeld(
    `${shared} has no room for another copy: there can be ${MAX_COPIES}, with names of up to 63 characters`,
  );
}

/** One with no Died is taken for lost here. If it lives, its place is refused. */
function isRetriedHere(name: string, tombstone: Tombstone): boolean {
  return tombstone.Host === hostname() && describePeer(name, tombstone, true).willRestart === true;
}

/** A copy in another container that started with us may have failed already. Taking its place would hide that. */
function isOfSibling(tombstone: Tombstone, runs: Runs): boolean {
  const { Host, Appeared = '' } = tombstone;
  const isRecent = Date.now() - Date.parse(Appeared) < TOGETHER_MS;
  return Host !== undefined && Host !== hostname() && isRecent && runs.includes(tombstone);
}
