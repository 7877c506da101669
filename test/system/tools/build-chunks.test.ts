import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bundle } from '../../../tools/build/bundle.js';
import { writeProgram } from '../../../tools/build/npm-form.js';

const esmPackage = (name, files) => ({ 'package.json': JSON.stringify({ name, type: 'module' }), ...files });
const node_modules = {
  modern: esmPackage('modern', {
    'index.js': `console.log('modern loads'); export class Thing {} export default 'its default';`,
    'extra.js': `export { Thing as Same } from './index.js';`,
  }),
  old: {
    'package.json': '{}',
    'index.js': `console.log('old loads'); module.exports = () => require('node:path').sep; module.exports.n = 1;`,
  },
  effect: { 'index.js': `globalThis.patched = true;` },
};

async function build(project) {
  return writeProgram(await bundle('npm', project, 'main.ts'), join(project, 'out'));
}

async function linesOf(t, files) {
  const program = await build(t.testdir({ 'package.json': '{"type":"module"}', node_modules, ...files }));
  return execFileSync(process.execPath, [program], { encoding: 'utf8' }).trim().split('\n');
}

t.test('a module behind import() runs when it is asked for, once, with the same state as the rest', async (t) => {
  const lines = await linesOf(t, {
    'state.ts': `console.log('state loads'); export class Failure {} export let count = 0; export const add = () => ++count;`,
    'shared.ts': `console.log('shared loads'); export const cache = new Map();`,
    'a.ts': `import { add, Failure } from './state.js'; import { cache } from './shared.js';
      add(); cache.set('from', 'a'); export default new Failure();`,
    'b.ts': `import { count } from './state.js'; import { cache } from './shared.js';
      export const seen = () => cache.get('from') + count; export const again = () => import('./a.js');`,
    'main.ts': `import { add, count, Failure } from './state.js';
      console.log('started');
      void (async () => {
        const a = await import('./a.js');
        const b = await import('./b.js');
        add();
        const same = (await b.again()).default === a.default && (await import('./state.js')).Failure === Failure;
        console.log(a.default instanceof Failure, count, b.seen(), same);
      })();`,
  });
  t.strictSame(lines, ['state loads', 'started', 'shared loads', 'true 2 a2 true']);
});

t.test('a package loads when an export is first read, however it is imported', async (t) => {
  const lines = await linesOf(t, {
    'main.ts': `import text, { Thing } from 'modern'; import { Same } from 'modern/extra.js';
      import call, * as old from 'old';
      import 'effect';
      console.log('started', globalThis.patched);
      console.log(text, Thing === Same);
      console.log(call(), old.n);
      void import('modern').then((all) => console.log(all.Thing === Thing, Object.keys(all).includes('Thing')));`,
  });
  t.strictSame(lines, ['started true', 'modern loads', 'its default true', 'old loads', '/ 1', 'true true']);
});

t.test('a build removes the chunks of the one before', async (t) => {
  const project = t.testdir({ 'main.ts': `void import('./a.js');`, 'a.ts': `console.log('first')` });
  await build(project);
  writeFileSync(join(project, 'a.ts'), `console.log('second')`);
  await build(project);
  const chunks = join(project, 'out/chunks');
  const code = readdirSync(chunks).map((name) => readFileSync(join(chunks, name), 'utf8'));
  t.matchStrict(code.join(), 'second');
  t.notMatch(code.join(), 'first');
});

t.test("epitaph's start", async (t) => {
  const { start, chunks } = await bundle('executable');
  const first = chunks.filter(({ name }) => start.includes(name));
  const inputs = first.flatMap((chunk) => chunk.inputs);
  t.equal(first.filter((chunk) => chunk.inputs.length > 0).length, 1, 'is one chunk, beside the helpers of esbuild');
  t.ok(inputs.includes('bin/epitaph.ts'));
  t.strictSame(
    inputs.filter((path) => /^(node_modules|lib\/(inject|up|status|documents))\//.test(path)),
    [],
    'holds no package and no subcommand',
  );
  const all = chunks.flatMap((chunk) => chunk.inputs);
  t.equal(new Set(all).size, all.length, 'no module is in two chunks');
});
