import type { Probe } from '../config/dependencies.js';
import { now } from '../io/clock.js';
import { pause } from '../io/deadline.js';
import { attemptProbe, type PolledProbe } from './attempt-probe.js';
import type { ProbeContext, ProbeStatus } from './probe.js';

const FIRST_DEADLINE_MS = 2000;
const LONGEST_DEADLINE_MS = 30_000;
const LONGEST_DELAY_MS = 1000;

type Report = (status: ProbeStatus) => void;

/**
 * Reports the first result of a probe and then each change, never synchronously. All but `k8s://` probes end once
 * they hold. The result undoes the watch and cuts short an attempt in flight.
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
    void import('./kubernetes/watch-container.js').then(({ watchContainer }) =>
      watchContainer(probe, context, reportChange, signal),
    );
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
    // What is slow but healthy has to pass in the end.
    if (outcome.timedOut) deadline = Math.min(deadline * 2, LONGEST_DEADLINE_MS);
    await pause(retryDelay(probe, now() - began), signal);
  }
}

/** The delay adds a fixed share to the time waited so far: 1%, or 10% where each attempt costs a process or a login. */
function retryDelay({ kind }: PolledProbe, elapsedMs: number): number {
  const isCostly = kind === 'exec' || kind === 'postgres' || kind === 'mysql';
  const delay = isCostly ? Math.max(elapsedMs / 10, 50) : Math.max(elapsedMs / 100, 10);
  return Math.min(Math.round(delay), LONGEST_DELAY_MS);
}
