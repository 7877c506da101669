// Runs the examples as the pages have them. They use fixed ports, so each gets a network of its own.
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { nodesOf } from '../support/manual.js';
import { createPod, epitaph, needs, needsNamespaces, needsProgram, needsRoot, root } from '../support/pod.js';

t.jobs = 2;
const needsAll = (...more) => needs(needsNamespaces, ...['ip', 'python3', 'curl'].map(needsProgram), ...more);

const blocksOf = async (page) => (await nodesOf(join(root, page))).filter(({ type }) => type === 'code');
const untried = new Set(await blocksOf('README.md'));

async function example(page, text) {
  const block = (await blocksOf(page)).find(({ value }) => value.includes(text));
  untried.delete(block);
  return block.value;
}

function run(t, script, prepare = () => undefined) {
  const pod = createPod(t);
  const [executable] = pod.openToAll();
  mkdirSync(join(pod.dir, 'bin'));
  symlinkSync(epitaph.length > 1 ? epitaph[1] : executable, join(pod.dir, 'bin/epitaph'));
  prepare(pod.dir);
  const env = { PATH: `${pod.dir}/bin:${process.env.PATH}`, TMPDIR: pod.dir, EPITAPH_GRAVEYARD: '', HOME: pod.dir };
  // A user namespace has only one user, so root does without it.
  const unshare = ['unshare', ...(process.getuid() === 0 ? [] : ['--map-root-user']), '--net', '--pid', '--fork'];
  const shell = ['sh', '-ec', `ip link set lo up\n${script}`];
  return pod.spawn([...unshare, '--mount-proc', '--kill-child', ...shell], { env }).done;
}

for (const page of ['README.md', 'docs/getting-started.md']) {
  const script = await example(page, 'http.server');
  t.test(`${page}: a server and its job`, needsAll(), async (t) => {
    const { code, stdout, stderr } = await run(t, script);
    t.equal(code, 0, stderr);
    for (const line of [/^HTTP\/1.0 200/m, /^server +exited +0 +Released/m, /^job +exited +0 +Exited/m])
      t.matchStrict(stdout, line);
  });
}

const dockerfile = await example('README.md', 'ENTRYPOINT');
t.test("the image's command waits for its database, and drops root", needsAll(needsRoot), async (t) => {
  const words = ['ENTRYPOINT', 'CMD'].flatMap((key) => JSON.parse(new RegExp(`^${key} (.*)`, 'm').exec(dockerfile)[1]));
  const script = `DATABASE_URL=tcp://localhost:5432 ${words.join(' ')} 2>log & wrapper=$!
    until grep -qs waiting log; do sleep 0.01; done
    echo listening
    python3 -m http.server 5432 >/dev/null 2>&1 &
    wait $wrapper`;
  const server = (dir) => writeFileSync(join(dir, 'server'), '#!/bin/sh\nid -un\n', { mode: 0o755 });
  t.matchStrict(await run(t, script, server), { code: 0, stdout: /^listening\nnobody\n$/ });
});

const ci = await example('README.md', 'epitaph up');
t.test('a dev server and its tests', needsAll(), async (t) => {
  const { code, stdout, stderr } = await run(t, ci, (dir) =>
    cpSync(join(root, 'examples/up/ci'), dir, { recursive: true }),
  );
  t.equal(code, 0, stderr);
  t.matchStrict(stdout, /^test +\| . pass [1-9]/m);
});

const pipeline = await example('README.md', 'epitaph inject');
t.test('inject gives kubectl a Job with a native sidecar', needsAll(), async (t) => {
  const { stdout } = await run(t, pipeline, (dir) => {
    symlinkSync(join(root, 'examples'), join(dir, 'examples'));
    writeFileSync(join(dir, 'bin/kubectl'), '#!/bin/sh\nexec cat\n', { mode: 0o755 });
  });
  t.hasStrict(parse(stdout).spec.template.spec.initContainers[0], { name: 'proxy', restartPolicy: 'Always' });
});

t.test('the README has no other example, but for two that other suites run', async (t) => {
  t.strictSame(
    [...untried].map(({ value }) => value.replace(/ +#.*/g, '')),
    ['npm start\nnpm test', 'epitaph compose --keystones tests --sidecars db up'],
  );
});
