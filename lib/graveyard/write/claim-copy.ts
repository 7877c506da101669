import { hostname } from 'node:os';
import { isName } from '../../config/values.js';
import { copyName, MAX_COPIES } from '../format/copies.js';
import type { Tombstone } from '../format/tombstone.js';
import { readTombstone } from '../read/read-tombstone.js';
import { claimName } from './claim.js';
import { type Claimed, type ClaimOptions, NameHeld } from './instance.js';

/** Copies that are started together appear within this long of each other. */
const TOGETHER_MS = 2000;

/** Takes the lowest place among the copies of a name that is free. */
export async function claimCopy(options: ClaimOptions): Promise<Claimed> {
  const { name: shared, layout, log } = options;
  const about = { ...options.about, CopyOf: shared, Host: hostname() };
  for (let place = 1; place <= MAX_COPIES && isName(copyName(shared, place)); place++) {
    const name = copyName(shared, place);
    const { tombstone } = await readTombstone(layout.tombstone(name));
    if (tombstone && ((place > 1 && tombstone.CopyOf !== shared) || isOfSibling(tombstone))) continue;
    try {
      // A later copy has found an earlier one in this run, so the run goes on.
      const claimed = await claimName({ ...options, name, about, guessesRuns: options.guessesRuns && place === 1 });
      if (place > 1) log('info', `${shared} is taken: this copy is ${name}`);
      return claimed;
    } catch (error) {
      if (!(error instanceof NameHeld)) throw error;
      options.checkInterrupt();
    }
  }
  throw new NameHeld(
    `${shared} has no room for another copy: there can be ${MAX_COPIES}, with names of up to 63 characters`,
  );
}

/** A copy in another container that started with us may have failed already. Taking its place would hide that. */
function isOfSibling({ Host, Appeared = '' }: Tombstone): boolean {
  return Host !== undefined && Host !== hostname() && Date.now() - Date.parse(Appeared) < TOGETHER_MS;
}
