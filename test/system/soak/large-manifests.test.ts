import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { costOf, LARGE_FLAGS, largeManifest, measureInject, shapes } from '../../support/large-manifests.js';
import { createPod, epitaph, needsInit, until } from '../../support/pod.js';

const pod = createPod(t);
const wrappedIn = (output) => output.split('--name=proxy').length - 1;

/** A shell shows 143 for both. */
const endedByTerm = ({ code, signal }) => code === 143 || signal === 'SIGTERM';

function inject(text) {
  writeFileSync(join(pod.dir, 'in'), text);
  return pod.start(['inject', 'in', ...LARGE_FLAGS]);
}

/** Resolves once the output has begun. The rest stays in the pipe until `stdout.resume()`. */
async function startPrinting(text) {
  const running = inject(text);
  await once(running.process.stdout, 'data');
  running.process.stdout.pause();
  return running;
}

t.test('every Job of a long input is changed, whatever its shape', async (t) => {
  for (const shape of shapes) {
    const { text, jobs } = largeManifest(shape, 30_000);
    const { code, stdout, stderr } = await inject(text).done;
    t.strictSame({ code, stderr, wrapped: wrappedIn(stdout) }, { code: 0, stderr: '', wrapped: jobs }, shape);
  }
});

t.test('a CRD as large as the largest real ones passes through', async (t) => {
  const description = `description: |-\n${`${' '.repeat(30)}${'word '.repeat(8)}\n`.repeat(2)}`;
  const fields = Array.from({ length: 8000 }, (_, index) => `  field${index}:\n    ${description}    type: string\n`);
  const crd = `kind: CustomResourceDefinition\nspec:\n${fields.join('')}---\n`;
  const { code, stdout } = await inject(crd + largeManifest('YAML documents', 1000).text).done;
  t.ok(crd.length > 1.5e6);
  t.strictSame([code, stdout.startsWith(crd), wrappedIn(stdout)], [0, true, 1]);
});

t.test('a List of 2 MB takes less than 300 MiB', needsInit, async (t) => {
  const { text, jobs } = largeManifest('one JSON List', 2e6);
  const { output, peakMiB } = await measureInject(epitaph, text);
  t.equal(wrappedIn(output), jobs);
  t.ok(peakMiB < 300, `${peakMiB} MiB`);
});

for (const [signal, code, shape] of [
  ['SIGTERM', 143, 'one JSON List'],
  ['SIGINT', 130, 'YAML documents'],
]) {
  t.test(`${signal} in the middle of ${shape} ends it with nothing printed`, async (t) => {
    // If the run came to its end, it would refuse the last document, with another exit code.
    const last = shape === 'YAML documents' ? '---\n]' : '{"kind": "job"}';
    const running = inject(largeManifest(shape, 8e6).text + last);
    await until(() => costOf(running.pid).cpuSeconds > 1);
    running.signal(signal);
    t.hasStrict(await running.done, { code, stdout: '', stderr: '' });
  });
}

t.test('TERM ends a wait for input', async (t) => {
  const running = pod.start(['inject', '-', ...LARGE_FLAGS]);
  // This is more than a pipe holds, so inject has begun to read when the write ends.
  await new Promise((resolve) => running.process.stdin.write('# more to come\n'.repeat(50_000), resolve));
  running.signal('SIGTERM');
  t.hasStrict(await running.done, { stdout: '', stderr: '' });
  t.ok(endedByTerm(await running.done));
});

const padded = `${largeManifest('YAML documents', 1000).text}${`# ${'x'.repeat(100)}\n`.repeat(10_000)}# end\n`;

t.test('output that has begun is finished', async (t) => {
  const running = await startPrinting(padded);
  running.signal('SIGTERM');
  running.process.stdout.resume();
  const { stdout, stderr } = await running.done;
  t.ok(stdout.endsWith('# end\n'));
  t.equal(stderr, '');
});

t.test('a reader that has stopped does not hold it up, and the cut is reported', async (t) => {
  const running = await startPrinting(padded);
  running.signal('SIGTERM');
  await until(() => running.ended);
  running.process.stdout.resume();
  t.matchStrict(await running.done, { stderr: /interrupted while printing: do not use the output/ });
  t.ok(endedByTerm(await running.done));
});

t.test('past a limit, or on junk, there is one line and no output', async (t) => {
  for (const [text, cause] of [
    [`[${'1,'.repeat(400_000)}]`, /this document has more than 1 million YAML tokens: split it/],
    [`{"a":[${'1,'.repeat(400_000)}`, /not valid JSON, and too large to be read as YAML/],
    ['['.repeat(1_000_000), /nested more than 200 deep/],
    [`${'- '.repeat(400_000)}x\n`, /nested more than 200 deep/],
    [']'.repeat(1_000_000), /not valid YAML or JSON/],
  ]) {
    const { code, stdout, stderr } = await inject(text).done;
    t.strictSame({ code, stdout }, { code: 2, stdout: '' });
    t.matchStrict(stderr, /^epitaph: error: in:1: .*\n$/);
    t.matchStrict(stderr, cause);
  }
});

t.test("the parser's debugging variables do not reach the output", async (t) => {
  const { text } = largeManifest('YAML documents', 1000);
  const { stdout } = await inject(text).done;
  const env = { LOG_TOKENS: '1', LOG_STREAM: '1' };
  t.equal((await pod.run(['inject', 'in', ...LARGE_FLAGS], { env })).stdout, stdout);
});
