import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { freePort } from '../../scripts/free-port.js';
import { linesOf, startUp } from '../fixtures/group.js';
import { createPod, root } from '../fixtures/pod.js';

const example = (name) => readFileSync(join(root, 'examples/up', name), 'utf8');
const [postgres] = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];

t.test('hello', async (t) => {
  const up = startUp(t, example('hello.yaml'));
  t.equal(await up.code, 0);
  t.same(linesOf('job', up.stdout), ['built version 1.10']);
});

t.test('PostgreSQL', { skip: !postgres && "Debian's postgresql is not installed" }, async (t) => {
  const port = await freePort();

  const pod = createPod(t);
  const epitaph = pod.openToAll();
  writeFileSync(join(pod.dir, 'up.yaml'), example('postgres.yaml').replace('54329', port));
  const env = { PATH: `/usr/lib/postgresql/${postgres}/bin:${process.env.PATH}`, TMPDIR: pod.dir };
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  const { code, stdout, stderr } = await pod.spawn([...epitaph, 'up', 'up.yaml'], { env, ...user }).done;
  t.equal(code, 0, stderr);
  t.same(linesOf('tests', stdout), ['total 42']);
  t.match(stderr, /^db +\| .*database system is shut down/m);
});
