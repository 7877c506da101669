import type { Layout } from '../graveyard/format/layout.js';
import { Runs } from '../graveyard/format/runs.js';
import { readTombstone } from '../graveyard/read/read-tombstone.js';
import { claimName } from '../graveyard/write/claim.js';
import { type Claim, type ClaimOptions, NameHeld } from '../graveyard/write/instance.js';
import { Failure } from '../log/errors.js';
import { OWN_NAME } from './plan.js';

interface PresenceOptions extends Pick<ClaimOptions, 'layout' | 'log' | 'keep' | 'checkInterrupt'> {
  /** What the last supervisor had. */
  claim: Claim | undefined;
  lifelineFd: number | undefined;
  /** The processes, while none of them has been started. */
  newcomers: readonly string[];
  onStop: () => void;
}

/**
 * Gives `up` a tombstone of its own, which keeps a second group out of the graveyard and lets `epitaph stop` end this
 * one. Resolves with the function that writes its end.
 */
export async function joinGraveyard(given: PresenceOptions): Promise<(exitCode: number) => void> {
  const { claim, lifelineFd, layout, newcomers, onStop } = given;
  const options: ClaimOptions = {
    ...given,
    name: OWN_NAME,
    guessesRuns: false,
    about: {},
    handlers: { stop: onStop, notify: () => Promise.resolve({ error: 'NotDeclared' }) },
  };
  const { writer, predecessor } = claim
    ? await (await import('../graveyard/write/resume-claim.js')).resumeClaim(options, claim, lifelineFd)
    : await claimName(options).catch((error: unknown) => Promise.reject(explained(error, layout)));
  // Or the success of yesterday's migration would start today's tests.
  const runs = new Runs(layout);
  const earlier = await Promise.all(newcomers.map((name) => readTombstone(layout.tombstone(name))));
  const tombstones = [predecessor, ...earlier.map(({ tombstone }) => tombstone)];
  if (newcomers.length > 0 && tombstones.some((one) => one && runs.includes(one))) runs.openAfter(runs.current());

  const born = claim?.identity.Appeared ?? new Date().toISOString();
  const life = { Born: born, Ready: born };
  writer.publish(life);
  return (ExitCode) => writer.publish({ ...life, Reason: 'Exited', ExitCode, Died: new Date().toISOString() });
}

function explained(error: unknown, { directory }: Layout): Error {
  if (!(error instanceof NameHeld)) return error as Error;
  return new Failure(`another up is running in ${directory}: stop it, or give this one another --graveyard`);
}
