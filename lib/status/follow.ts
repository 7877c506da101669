import { isName } from '../config/values.js';
import { watchDirectories } from '../io/file-events.js';

const REDRAW_MS = 1000;

/**
 * Calls `draw` whenever a tombstone changes, and every second for the clock and for what the file events miss.
 * Changes that come during a call lead to one more. Resolves when `draw` returns false.
 */
export async function drawOnChange(directory: string, draw: () => Promise<boolean>): Promise<void> {
  let isStale: boolean;
  let wake = (): void => undefined;
  const changed = (): void => {
    isStale = true;
    wake();
  };
  const stopWatching = watchDirectories([directory], {
    changed: (name) => (name === undefined || isName(name)) && changed(),
    // The redraw every second is enough when inotify has run out.
    failed: () => undefined,
  });
  const clock = setInterval(changed, REDRAW_MS);
  for (isStale = false; await draw(); isStale = false) {
    if (!isStale) await new Promise<void>((resolve) => (wake = resolve));
  }
  clearInterval(clock);
  stopWatching();
}
