import type { PolledProbe, ProbeContext } from './probe.js';
import { attemptProbe } from './schemes.js';

const LEAST_TIMEOUT_MS = 2000;

export interface HealthCheck {
  probes: readonly PolledProbe[];
  interval: number;
}

/** Tries all the probes at once. Resolves with the label and the error of the first that failed, if any did. */
export async function checkHealth(
  { probes, interval }: HealthCheck,
  context: ProbeContext,
  abort: AbortSignal,
): Promise<string | undefined> {
  const errors = await Promise.all(
    probes.map(async (probe) => {
      const result = await attemptProbe(probe, context, Math.max(interval, LEAST_TIMEOUT_MS), abort);
      // A busy app may have used up the pids, which does not make it unhealthy.
      return result.ok || /^(EMFILE$|could not start \((EAGAIN|EMFILE|ENOMEM))/.test(result.error)
        ? undefined
        : `${probe.label}: ${result.error}`;
    }),
  );
  return errors.find((error) => error !== undefined);
}
