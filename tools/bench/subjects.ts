// What is measured, and the programs that run under it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { remake } from '../build/files.js';
import { cache, dist, root } from '../build/paths.js';
import { nodePackage, run } from '../build/toolchain.js';

export const epitaph = join(dist, 'epitaph');
export const pinnedNode = (): string => join(nodePackage(process.arch), 'bin/node');

/** The names of rows. The benchmark's page defines them. */
export const NAMED = 'named wrapper';
export const PLAIN = 'plain init';
export const NODE = 'bare Node';

/** A name for a row, and the file to run. */
export type Wrapper = [subject: string, file: string];

/** tini needs `-s` to reap where it is not PID 1, and warns without it. */
const OTHER_INITS: [subject: string, command: [string, ...string[]]][] = [
  ['tini', ['/usr/bin/tini', '-s', '--']],
  ['tini, static', ['/usr/bin/tini-static', '-s', '--']],
  ['dumb-init', ['/usr/bin/dumb-init', '--']],
];
export const otherInits = OTHER_INITS.filter(([, [file]]) => existsSync(file));
export const inits: typeof OTHER_INITS = [[PLAIN, [epitaph, '--']], ...otherInits];

/** Children that add as little as possible of their own. Both end when their stdin does. */
export const WORKER = ['sh', '-c', 'echo up; exec cat'];
export const helper = (signal = 'TERM'): string[] => [
  'sh',
  '-c',
  `trap "echo signalled; exit" ${signal}; echo up; read line`,
];

export async function compiled(name: string): Promise<string> {
  const [source, output] = [join(root, `tools/bench/programs/${name}.c`), join(cache, 'bench', name)];
  const flags = ['-O2', '-Wall', '-Wextra', '-Werror', '-static'];
  await remake(output, [source], (temporary) => run(process.env.CC || 'cc', [...flags, '-o', temporary, source]));
  return output;
}
