import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createNetwork, needsNetwork } from '../support/network.js';
import { epitaph, form, needs } from '../support/pod.js';
import { publishes } from '../support/probing.js';

t.jobs = 2;

const SILENT_RESOLVER = `require('node:dgram').createSocket('udp4').bind(53, '127.0.0.1', () => console.log('up'))`;
const USE_IT = `
  printf 'nameserver 127.0.0.1\\noptions timeout:30 attempts:5\\n' >resolv.conf &&
  mount -n --bind resolv.conf /etc/resolv.conf && exec "$@"`;

t.test('a resolver that never answers holds up neither other probes nor a TERM', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  await network.spawn([process.execPath, '-e', SILENT_RESOLVER]).prints('up');
  const probes = [1, 2, 3, 4, 5].map((number) => `tcp://db${number}.invalid:1`);
  const flags = ['--name=job', '--birth-timeout=never', `--birth-deps=${probes},file://${network.pod.dir}/flag`];
  const wrapper = network.spawn(['unshare', '--mount', 'sh', '-c', USE_IT, 'sh', ...epitaph, ...flags, 'true']);
  await publishes(network.pod, 'job', 'timed out');
  await t.resolves(publishes(network.pod, 'job', 'ENOENT'));
  wrapper.signal('SIGTERM');
  t.matchStrict(await network.pod.has('job', 'Died'), { ExitCode: 143 });
  // Node cannot exit while a lookup is in flight, so in the npm package the exit itself waits for the resolver's timeout.
  if (form === 'executable') t.equal(await wrapper.code, 143);
});

const DENYING_RESOLVER = `
  const socket = require('node:dgram').createSocket('udp4').bind(53, '127.0.0.1', () => console.log('up'));
  socket.on('message', (query, { port, address }) => {
    console.log('query');
    query.writeUInt16BE(0x8183, 2);
    socket.send(query, port, address);
  });`;

t.test('a name that does not resolve is looked up once a second', needs(needsNetwork), async (t) => {
  const network = await createNetwork(t);
  const resolver = network.spawn([process.execPath, '-e', DENYING_RESOLVER]);
  await resolver.prints('up');
  const withSearch = USE_IT.replace('options', 'search a.invalid b.invalid c.invalid\\noptions');
  const wait = ['--birth-deps=db:5432', '--birth-timeout=3s', 'true'];
  const result = await network.spawn(['unshare', '--mount', 'sh', '-c', withSearch, 'sh', ...epitaph, ...wait]).done;
  t.matchStrict(result, { code: 124, stderr: 'ENOTFOUND' });
  const queries = resolver.stdout.match(/query/g).length;
  t.ok(queries <= 32, `${queries} queries: each lookup is four names in two families`);
});

t.test('in a group, it does not hide a name of /etc/hosts from another process', needsNetwork, async (t) => {
  const network = await createNetwork(t);
  const { dir } = network.pod;
  await network.spawn([process.execPath, '-e', SILENT_RESOLVER]).prints('up');
  const server = [process.execPath, '-e', "require('node:net').createServer().listen(81)"];
  const processes = {
    stuck: {
      command: 'true',
      'birth-deps': [1, 2, 3, 4].map((number) => `db${number}.invalid:1`),
      'birth-timeout': 'never',
    },
    first: { command: 'true' },
    second: { command: server, 'birth-deps': 'first:exited', ready: 'tcp://web.test:81' },
  };
  writeFileSync(join(dir, 'up.json'), JSON.stringify({ processes }));
  writeFileSync(join(dir, 'hosts'), '127.0.0.1 other WEB.test # a comment\n');
  const script = `mount -t tmpfs shm /dev/shm && mount -n --bind hosts /etc/hosts && ${USE_IT}`;
  const up = network.spawn([
    'unshare',
    '--mount',
    '--pid',
    '--fork',
    '--mount-proc',
    '--kill-child',
    'sh',
    '-c',
    script,
    'sh',
    ...epitaph,
    'up',
    'up.json',
    '--graveyard',
    'graveyard',
  ]);
  t.matchStrict(await network.pod.has('second', 'Ready'), { Born: String }, up.stderr);
});
