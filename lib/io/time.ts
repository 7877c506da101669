// The monotonic clock, and waits that can be cancelled.
import { errorCause } from '../log/errors.js';
import { formatDuration } from '../log/text.js';
import type { Duration } from '../values/basic.js';

/** `setTimeout` fires at once when it is given a longer delay. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Milliseconds on the system's monotonic clock, so a time that one process saved means the same to the next. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}

export type TimedResult<Value> = { ok: true; value: Value } | { ok: false; timedOut: boolean; error: string };

/**
 * Runs `work` until it settles, the time is up or `abort` fires, and never rejects. The signal that `work` gets is
 * aborted in all three cases, so `work` can close its sockets on that signal alone.
 */
export function withDeadline<Value>(
  timeout: Duration,
  abort: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<Value>,
): Promise<TimedResult<Value>> {
  return new Promise((resolve) => {
    const controller = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const finish = (outcome: TimedResult<Value>): void => {
      clearTimeout(timer);
      abort?.removeEventListener('abort', cancel);
      resolve(outcome);
      controller.abort('finished');
    };
    const fail = (error: string, timedOut = false): void => finish({ ok: false, timedOut, error });
    const cancel = (): void => fail('cancelled');

    if (abort?.aborted) return cancel();
    abort?.addEventListener('abort', cancel);
    if (timeout !== 'never') {
      timer = setTimeout(fail, Math.min(timeout, LONGEST_TIMER_MS), `timed out after ${formatDuration(timeout)}`, true);
    }
    work(controller.signal).then(
      (value) => finish({ ok: true, value }),
      (error: unknown) => fail(errorCause(error)),
    );
  });
}

/** Resolves after `ms`, or as soon as `signal` is aborted. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener('abort', wake);
  });
}
