import { basename } from 'node:path';
import { watch as watchFiles } from 'chokidar';
import { isName } from '../config/values.js';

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
  const files = watchFiles(directory, {
    depth: 0,
    ignoreInitial: true,
    atomic: false,
    ignored: (path) => path.startsWith(`${directory}/`) && !isName(basename(path)),
  });
  // An error means that inotify has run out, and the clock goes on all the same.
  files.on('all', changed).on('error', () => undefined);
  const clock = setInterval(changed, REDRAW_MS);
  for (isStale = false; await draw(); isStale = false) {
    if (!isStale) await new Promise<void>((resolve) => (wake = resolve));
  }
  clearInterval(clock);
  await files.close();
}
