import { removeFiles, Runs } from '../format/layout.js';
import type { Tombstone } from '../format/tombstone.js';
import { readTombstone } from '../read/read-tombstone.js';
import { type Claim, type Claimed, type ClaimOptions, newInstance, openWriter } from './claim.js';

const REVISIONS_PER_SUPERVISOR = 1e9;

/** Takes over the name from this wrapper's last supervisor. `ended` is the tombstone, if that supervisor wrote Died. */
export async function resumeClaim(
  given: ClaimOptions,
  saved: Claim,
  lifelineFd: number | undefined,
): Promise<Claimed & { ended: Tombstone | undefined }> {
  const { name, identity, predecessor } = saved;
  const options = { ...given, name };
  const instance = newInstance(options, identity.Generation ?? 0, new Runs(options.layout));
  const { tombstone } = await readTombstone(options.layout.tombstone(name));
  const ended = tombstone?.Died && tombstone.Instance === identity.Instance ? tombstone : undefined;
  if (lifelineFd !== undefined) await instance.lifeline.listen(lifelineFd).catch(() => undefined);
  removeFiles(instance.files.temporary);
  const writer = openWriter(options, instance, {
    ...saved,
    revisionBase: saved.revisionBase + REVISIONS_PER_SUPERVISOR,
  });
  // The last supervisor may have been told of a stop or restart request, and died before it acted.
  instance.checkRequests();
  return { name, writer, predecessor, ended };
}
