/** On a machine with much memory, V8 lets the heap grow to four times what is in use before it collects. */
const GROW_SLOWLY = '--heap-growing-percent=15 --semi-space-growth-factor=1';

const HEAPS = {
  /**
   * By default, V8 grows to several times the supervisor's size in a busy spell, and that counts against the app's
   * memory limit.
   */
  small: {
    afterMs: 500,
    flags: '--optimize-for-size --semi-space-growth-factor=1 --no-turbofan --no-maglev --no-sparkplug',
  },
  server: { afterMs: 200, flags: GROW_SLOWLY },
  /**
   * The heap keeps growing during incremental marking, most of all on a busy machine. Pauses do no harm to a batch
   * command.
   */
  batch: { afterMs: 100, flags: `${GROW_SLOWLY} --no-incremental-marking` },
};

export type Heap = keyof typeof HEAPS;

/** The flags are set late because any V8 flag voids the code cache of Node's own modules, which start-up needs. */
export function tuneHeap(heap: Heap): void {
  const { afterMs, flags } = HEAPS[heap];
  setTimeout(() => void import('node:v8').then(({ setFlagsFromString }) => setFlagsFromString(flags)), afterMs);
}
