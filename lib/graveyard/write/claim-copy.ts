import { hostname } from 'node:os';
import { isName } from '../../values/basic.js';
import { Runs } from '../format/layout.js';
import { copyName, describePeer, MAX_COPIES } from '../format/peer.js';
import type { Tombstone } from '../format/tombstone.js';
import { readTombstone } from '../read/read-tombstone.js';
import { type Claimed, claimName, type ClaimOptions, NameHeld } from './claim.js';

/** Copies that are started together appear within this long of each other. */
const STARTED_TOGETHER_MS = 2000;

/** Takes the lowest free place among the copies of a name. A restarted container goes back to the place that it had. */
export async function claimCopy(options: ClaimOptions): Promise<Claimed> {
  const { name: shared, layout, log } = options;
  const fixedFields = { ...options.fixedFields, CopyOf: shared, Host: hostname() };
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
    const isNoCopy = tombstone !== undefined && tombstone.CopyOf !== shared;
    if ((isNoCopy && name !== shared) || (tombstone && startedWithUs(tombstone, runs))) continue;
    try {
      // A copy that takes a later place has found another copy in this run, so it must not open a new run.
      const guessesRuns = options.guessesRuns && (name === shared || own.includes(name));
      const claimed = await claimName({ ...options, name, fixedFields, guessesRuns });
      if (name !== shared) log('info', `${shared} has replicas: this one is ${name}`);
      return claimed;
    } catch (error) {
      if (!(error instanceof NameHeld)) throw error;
      options.checkInterrupt();
      // Nobody would look for the copies of a wrapper that allows none.
      if (isNoCopy)
        throw new NameHeld(
          `the name ${shared} is held by a wrapper that allows no replicas: give it --replicas yes too`,
        );
    }
  }
  throw new NameHeld(
    `${shared} has no room for another copy: there can be ${MAX_COPIES}, with names of up to 63 characters`,
  );
}

/** A tombstone with no Died is treated as lost. If its wrapper is in fact alive, `claimName` refuses the place. */
function isRetriedHere(name: string, tombstone: Tombstone): boolean {
  return tombstone.Host === hostname() && describePeer(name, tombstone, true).willRestart === true;
}

/**
 * A copy in another container that started with us may have failed already. Taking its place would hide the failure.
 */
function startedWithUs(tombstone: Tombstone, runs: Runs): boolean {
  const { Host, Appeared = '' } = tombstone;
  const isRecent = Date.now() - Date.parse(Appeared) < STARTED_TOGETHER_MS;
  return Host !== undefined && Host !== hostname() && isRecent && runs.includes(tombstone);
}
