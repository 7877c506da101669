import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const dist = join(root, 'dist');
/** Intermediate files, kept so that the next build is quick. */
export const cache = join(root, 'build');
