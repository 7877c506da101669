const AFTER_MS = 200;
const FLAGS = '--heap-growing-percent=15 --semi-space-growth-factor=1';

/**
 * For a command that computes. On a machine with much memory, V8 lets the heap grow to four times what is in use before
 * it collects. The flags are set late for the same reason as in `keepHeapSmall`.
 */
export function growHeapSlowly(): void {
  setTimeout(() => void import('node:v8').then(({ setFlagsFromString }) => setFlagsFromString(FLAGS)), AFTER_MS);
}
