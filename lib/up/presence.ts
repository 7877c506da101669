import { claimName } from '../graveyard/write/claim.js';
import type { Layout } from '../graveyard/format/layout.js';
import { WRAPPER_FAILED } from '../log/exit-codes.js';
import type { Log } from '../log/logger.js';
import { OWN_NAME } from './plan.js';
import type { Plan } from './plan.js';

/** Makes `up` a peer of its processes. All of them need it, so the function returned stops them, as does its death. */
export async function joinGraveyard(layout: Layout, { keystones }: Plan, log: Log): Promise<() => void> {
  const born = new Date().toISOString();
  const life = { Born: born, Ready: born };
  let hasLeft = false;
  const leave = (): void => {
    if (!hasLeft)
      writer.publish({ ...life, Reason: 'Interrupted', ExitCode: WRAPPER_FAILED, Died: new Date().toISOString() });
    hasLeft = true;
  };
  const { writer } = await claimName({
    name: OWN_NAME,
    layout,
    guessesRuns: false,
    about: { Role: keystones.length > 0 ? 'sidecar' : undefined },
    handlers: { stop: leave, notify: () => Promise.resolve({ error: 'NotDeclared' }) },
    log,
    checkInterrupt: () => undefined,
  });
  writer.publish(life);
  return leave;
}
