import { removeFiles } from '../format/layout.js';
import { Runs } from '../format/runs.js';
import { readTombstone } from '../read/read-tombstone.js';
import type { Tombstone } from '../format/tombstone.js';
import { type Claim, type Claimed, type ClaimOptions, instanceOf, openWriter } from './instance.js';

const MAX_REVISIONS = 1e9;

/** Takes up the name that the last supervisor of this wrapper had. `ended` is its tombstone, if that has Died. */
export async function resumeClaim(
  given: ClaimOptions,
  saved: Claim,
  lifelineFd: number | undefined,
): Promise<Claimed & { ended: Tombstone | undefined }> {
  const options = { ...given, name: saved.name };
  const { name, layout, log } = options;
  const { files, lifeline, checkRequests } = instanceOf(options, saved.identity.Generation ?? 0);
  const { tombstone } = await readTombstone(layout.tombstone(name));
  const ended = tombstone?.Died && tombstone.Instance === saved.identity.Instance ? tombstone : undefined;
  if (lifelineFd !== undefined) await lifeline.listen(lifelineFd).catch(() => undefined);
  removeFiles(files.temporary);
  const registration = { name, layout, runs: new Runs(layout), files, lifeline, log };
  const writer = openWriter(
    options,
    registration,
    { ...saved, revisionBase: saved.revisionBase + MAX_REVISIONS },
    checkRequests,
  );
  // The request may have been read, and lost.
  checkRequests();
  return { name, writer, predecessor: saved.predecessor, ended };
}
