import { now, pause } from '../io/time.js';
import type { PolledProbe, Probe, ProbeContext, ProbeStatus } from './probe.js';
import { attemptProbe, isCostly } from './schemes.js';

const FIRST_DEADLINE_MS = 2000;
const LONGEST_DEADLINE_MS = 30_000;
const LONGEST_DELAY_MS = 1000;

type Report = (status: ProbeStatus) => void;

/**
 * Reports the first result of a probe and then each change, never synchronously. All but `k8s://` probes end once
 * they hold. The returned function ends the watch, and aborts any attempt in flight.
 */
export function watchProbe(probe: Probe, context: ProbeContext, report: Report): () => void {
  const controller = new AbortController();
  const { signal } = controller;
  let last: string | undefined;
  const reportChange: Report = (status) => {
    const text = JSON.stringify(status);
    if (signal.aborted || text === last) return;
    last = text;
    report(status);
  };
  if (probe.kind === 'k8s') {
    void import('./kubernetes/watch.js').then(({ watchContainer }) =>
      watchContainer(probe, context, reportChange, signal),
    );
  } else if (probe.kind === 'log') {
    queueMicrotask(() => reportChange({ holds: false, error: 'not printed yet' }));
    void context.whenPrinted?.(probe.text).then(() => reportChange({ holds: true }));
  } else {
    void poll(probe, context, reportChange, signal);
  }
  return () => controller.abort();
}

async function poll(probe: PolledProbe, context: ProbeContext, report: Report, signal: AbortSignal): Promise<void> {
  const began = now();
  let deadline = FIRST_DEADLINE_MS;
  while (!signal.aborted) {
    const outcome = await attemptProbe(probe, context, deadline, signal);
    if (outcome.ok) return report({ holds: true });
    report({ holds: false, error: outcome.error });
    // A server that is slow but healthy must pass in the end.
    if (outcome.timedOut) deadline = Math.min(deadline * 2, LONGEST_DEADLINE_MS);
    await pause(retryDelay(isCostly(probe, context), now() - began), signal);
  }
}

/** The delay is 1% of the time waited so far, or 10% for a costly probe. */
function retryDelay(costsMuch: boolean, elapsedMs: number): number {
  const delay = costsMuch ? Math.max(elapsedMs / 10, 50) : Math.max(elapsedMs / 100, 10);
  return Math.min(Math.round(delay), LONGEST_DELAY_MS);
}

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
