/** `setTimeout` fires at once when it is given a longer delay. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Milliseconds on the system's monotonic clock, so a time that one process saved means the same to the next. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}
