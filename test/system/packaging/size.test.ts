import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { bundle } from '../../../tools/build/bundle.js';
import { root } from '../../support/pod.js';

t.setTimeout(300_000);
const MIB = 2 ** 20;
const executable = join(root, 'dist/epitaph');
const needsExecutable = { skip: !existsSync(executable) && 'dist/epitaph was not built here', timeout: 300_000 };

t.test('the file that every side-loaded pod copies stays small', needsExecutable, async (t) => {
  const bytes = readFileSync(executable);
  const [size, compressed] = [bytes.length / MIB, gzipSync(bytes).length / MIB];
  t.ok(size <= 86, `${size.toFixed(1)} MiB, of at most 86`);
  t.ok(compressed <= 32, `${compressed.toFixed(1)} MiB with gzip, of at most 32`);
});

t.test('the Dockerfile copies every folder that the bundle takes a file from', async (t) => {
  const copied = [...readFileSync(join(root, 'Dockerfile'), 'utf8').matchAll(/^COPY ([^-].*) \S+$/gm)];
  const present = new Set(['node_modules', ...copied.flatMap(([, names]) => names.split(' '))]);
  const inputs = (await bundle('executable')).chunks.flatMap((chunk) => chunk.inputs);
  const missing = inputs.filter((path) => existsSync(join(root, path)) && !present.has(path.split('/')[0]));
  t.strictSame(missing, []);
});
