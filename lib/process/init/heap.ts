/** On a machine with much memory, V8 lets the heap grow to four times what is in use before it collects. */
const GROW_SLOWLY = '--heap-growing-percent=15 --semi-space-growth-factor=1';

const HEAPS = {
  /** Left alone, V8 answers a busy spell by growing to several times our size, inside the app's memory limit. */
  small: {
    afterMs: 500,
    flags: '--optimize-for-size --semi-space-growth-factor=1 --no-turbofan --no-maglev --no-sparkplug',
  },
  server: { afterMs: 200, flags: GROW_SLOWLY },
  /** The heap grows on while it is marked in the background, and the more so on a busy machine. Pauses do no harm here. */
  batch: { afterMs: 100, flags: `${GROW_SLOWLY} --no-incremental-marking` },
};

export type Heap = keyof typeof HEAPS;

/** The flags are set late because any V8 flag voids the code cache of Node's own modules, which start-up needs. */
export function tuneHeap(heap: Heap): void {
  const { afterMs, flags } = HEAPS[heap];
  setTimeout(() => void import('node:v8').then(({ setFlagsFromString }) => setFlagsFromString(flags)), afterMs);
}
