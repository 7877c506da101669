const AFTER_MS = 500;
const FLAGS = '--optimize-for-size --semi-space-growth-factor=1 --no-turbofan --no-maglev --no-sparkplug';

/**
 * Left alone, V8 answers a busy spell by growing to several times our size, inside the app's memory limit. These flags
 * are set late because any V8 flag voids the code cache of Node's own modules, which start-up needs.
 */
export function keepHeapSmall(): void {
  setTimeout(() => void import('node:v8').then(({ setFlagsFromString }) => setFlagsFromString(FLAGS)), AFTER_MS);
}
