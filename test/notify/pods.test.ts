import { readFileSync, writeFileSync } from 'node:fs';
import t from 'tap';
import { createCluster, podSpec, wrapped } from '../support/kubectl.js';
import { actor, until } from '../support/pod.js';
import { FREEZE_AND_THAW, logOf, noting, STEERED, UNDO } from '../support/undo.js';

t.jobs = 2;
const DB = [wrapped('db', FREEZE_AND_THAW)];
const CRASHING = { waiting: { reason: 'CrashLoopBackOff' } };

/** Pods with these names, each with a running `db`. */
async function replicas(t, ...names) {
  const cluster = createCluster(t);
  cluster.list(names.map((name) => podSpec(name, DB)));
  const wrappers = await Promise.all(names.map((name) => cluster.wrap(name, 'db', FREEZE_AND_THAW)));
  return { cluster, wrappers, log: () => logOf(cluster.host) };
}

async function rowsOf(caller, pick) {
  const { code, stdout } = await caller.done;
  return [code, JSON.parse(stdout).map(pick)];
}

t.test('every pod is frozen, the command runs, and every pod is thawed', async (t) => {
  const { cluster, log } = await replicas(t, '0', '1', '2');
  const caller = cluster.start([...UNDO, '--json', '--parallelism=1', '--context=prod', '-n', 'shop', ...STEERED]);
  caller.tell('0');
  t.strictSame(await rowsOf(caller, (row) => [row.pod, row.uid, row.container, row.name, row.undo.success].join()), [
    0,
    ['0,uid-0,db,db,true', '1,uid-1,db,db,true', '2,uid-2,db,db,true'],
  ]);
  t.strictSame([log().slice(0, 4), log().slice(4).sort()].join(), 'freeze0,freeze1,freeze2,command,thaw0,thaw1,thaw2');
  t.ok(cluster.calls().every((call) => call.startsWith('--context prod --namespace shop ')));
  t.matchStrict(
    (await cluster.start(['notify', 'thaw']).done).stdout,
    /^POD +UID +CONTAINER +NAME +START +END +SUCCESS +ERROR\n0 +uid-0 +db +db .* true +-\n1 /,
  );
});

t.test('a pod that cannot be asked is a failed row, and with an undo nobody is frozen for nothing', async (t) => {
  const { cluster, log } = await replicas(t, 'good');
  cluster.list([
    podSpec('good', DB),
    podSpec('leaving', DB, { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } }),
    podSpec('bare', [{ name: 'db', command: ['psql', '--dbname', 'epitaph'] }]),
    podSpec('crashing', DB, { status: { containerStatuses: [{ name: 'db', state: CRASHING }] } }),
    podSpec('forbidden', DB),
    podSpec('old', DB),
    podSpec('unaware', [wrapped('db')]),
    podSpec('empty', DB),
  ]);
  cluster.beforeExec('forbidden', 'echo "Error from server (Forbidden): no" >&2; exit 1');
  cluster.beforeExec('old', `printf "unknown option '--in-pod'\\ncommand terminated with exit code 2\\n" >&2; exit 2`);
  await cluster.wrap('unaware', 'db', []);
  t.matchStrict(await cluster.start([...UNDO, ...STEERED]).done, {
    code: 1,
    stderr: 'because of leaving, bare, crashing/db',
  });
  t.strictSame(log(), []);
  t.matchStrict(await rowsOf(cluster.start(['notify', 'freeze', '--json']), (row) => `${row.error} ${row.message}`), [
    1,
    [
      'null',
      'Terminating',
      'NoWrapper',
      'NotRunning the container is not running: CrashLoopBackOff',
      'Unreachable Error from server (Forbidden): no',
      'Unreachable its epitaph is too old',
      'NotDeclared',
      'NotRunning it has not appeared',
    ],
  ]);
});

t.test(
  'the wrapper is found however the spec names it, and containers that share a graveyard are asked once',
  async (t) => {
    const cluster = createCluster(t);
    const named = { env: [{ name: 'EPITAPH_NAME', value: 'db' }] };
    const shapes = {
      variables: [{ name: 'main', ...named }],
      arguments: [{ name: 'main', args: ['--name', 'db', '--', 'serve'] }],
      launcher: [{ name: 'main', command: ['tini', '--', 'epitaph'], args: ['--name', 'db', 'serve'] }],
      shell: [{ name: 'main', command: ['sh', '-ec', 'umask 077; exec /epitaph/epitaph --name db -- serve'] }],
      bare: [
        { name: 'main', command: ['dumb-init', 'epitaph', '--notifier', 'freeze=restart', '--name', 'db', 'serve'] },
      ],
      script: [{ name: 'main', command: ['sh', '-c', `# it's late\nepitaph wait x && epitaph --name "\${N}" serve`] }],
      entry: [{ name: 'main', args: ['--notifier', 'freeze=restart', '--name', 'db', 'serve'] }],
      reference: [wrapped('db', ['--run-id=$(POD)'])],
      shared: [wrapped('logs'), { name: 'bare' }, ...DB, wrapped('crashing')],
    };
    const status = { containerStatuses: [{ name: 'crashing', state: CRASHING }] };
    const native = podSpec('native', [{ name: 'app' }], { initContainers: [{ ...DB[0], restartPolicy: 'Always' }] });
    cluster.list([
      ...Object.entries(shapes).map(([name, containers]) => podSpec(name, containers, { status })),
      native,
    ]);
    cluster.beforeExec('variables', 'export EPITAPH_NAME=db');
    cluster.beforeExec('script', 'export N=db');
    const names = [...Object.keys(shapes), 'native'];
    for (const name of names)
      await cluster.wrap(name, 'db', [...FREEZE_AND_THAW, ...(name === 'reference' ? ['--run-id=reference'] : [])]);
    await cluster.wrap('shared', 'logs', []);
    t.strictSame(await rowsOf(cluster.start(['notify', 'freeze', '--json']), ({ pod }) => pod), [0, names]);
    t.strictSame(logOf(cluster.host).sort(), names.map((name) => `freeze${name}`).sort());
  },
);

t.test(
  'a wrapper that the spec does not show fails its pod, and a sidecar that cannot be reached does not',
  async (t) => {
    const { cluster } = await replicas(t, 'hidden', 'shipper');
    await cluster.wrap('hidden', 'cache', FREEZE_AND_THAW);
    cluster.list([
      podSpec('hidden', [...DB, { name: 'cache', command: ['/bin/app', '--name=cache', '--', 'x'] }]),
      podSpec('shipper', [...DB, { name: 'logs', command: ['/broken/epitaph', '--name=logs', '--', 'x'] }]),
    ]);
    t.strictSame(await rowsOf(cluster.start(['notify', 'freeze', '--json']), ({ name, error }) => `${name} ${error}`), [
      1,
      ['db null', 'cache NoWrapper', 'db null'],
    ]);
    t.notOk(cluster.calls().some((call) => call.includes('/bin/app')));
  },
);

t.test('a group that shares its graveyard with another container answers only for its own processes', async (t) => {
  const cluster = createCluster(t);
  const graveyard = `--graveyard=${cluster.path('0')}`;
  cluster.list([podSpec('0', [{ name: 'group', command: ['epitaph', 'up', 'up.yaml', graveyard] }, ...DB])]);
  const processes = { web: { command: 'sleep 999', notifier: ['freeze=exec:true', 'thaw=exec:true'] } };
  writeFileSync(cluster.path('up.yaml'), JSON.stringify({ processes }));
  cluster.host.start(['up', 'up.yaml', graveyard]);
  await cluster.host.run(['wait', 'web', graveyard]);
  await cluster.wrap('0', 'db', FREEZE_AND_THAW);
  const pick = ({ container, name }) => `${container}/${name}`;
  t.strictSame(await rowsOf(cluster.start([...UNDO, '--json', '--', 'true']), pick), [0, ['db/db', 'group/web']]);
  t.strictSame(await rowsOf(cluster.start(['status', '--json']), pick), [
    0,
    ['db/db', 'group/epitaph-up', 'group/web'],
  ]);
});

t.test('a pod that comes while the others are being frozen keeps the command from running', async (t) => {
  const { cluster } = await replicas(t, '0');
  cluster.list([podSpec('0', DB), podSpec('1', DB)], 'next.json');
  t.strictSame(await rowsOf(cluster.start([...UNDO, '--json', ...STEERED]), ({ error }) => error), [
    1,
    [null, 'NotAsked'],
  ]);
});

t.test('a TERM goes to the command, and the pods stay frozen until that has ended', async (t) => {
  const { cluster, log } = await replicas(t, '0');
  const caller = cluster.start([...UNDO, '--', ...actor()]);
  await caller.prints('up\n');
  caller.signal('SIGTERM');
  await caller.prints('TERM');
  caller.tell('exit 0');
  t.strictSame([await caller.code, log()], [0, ['freeze0', 'thaw0']]);
});

t.test('--to names the wrappers that each pod must have', async (t) => {
  const { cluster } = await replicas(t, '0');
  const caller = cluster.start(['notify', 'freeze', '--to=db,cache', '--json']);
  t.strictSame(await rowsOf(caller, ({ name, error }) => `${name} ${error}`), [1, ['db null', 'cache NotRunning']]);
});

t.test('a pod that was replaced meanwhile is not reported under its old uid', async (t) => {
  const { cluster, log } = await replicas(t, '0');
  cluster.list([podSpec('0', DB, { metadata: { uid: 'other' } })], 'next.json');
  t.strictSame(await rowsOf(cluster.start([...UNDO, '--json', ...STEERED]), ({ error }) => error), [1, ['Replaced']]);
  t.strictSame(log(), ['freeze0', 'thaw0']);
});

const BREAKS = {
  'the caller is killed': ({ caller }) => caller.signal('SIGKILL'),
  'one kubectl is killed': ({ cluster }) => process.kill(Number(readFileSync(cluster.path('1', 'pid'))), 'SIGKILL'),
  'one pod is deleted': ({ wrappers }) => wrappers[1].signal('SIGTERM'),
};
for (const [how, cut] of Object.entries(BREAKS)) {
  t.test(`if ${how}, every pod is thawed once`, async (t) => {
    const { cluster, wrappers, log } = await replicas(t, '0', '1');
    const caller = cluster.start([...UNDO, ...STEERED]);
    await caller.logs('begun');
    cut({ caller, cluster, wrappers });
    for (const wrapper of wrappers) await wrapper.logs('ran notifier thaw');
    if (how.includes('one'))
      t.matchStrict(await caller.done, { code: 1, stderr: /stopping the command: in 1, [^]*in 1\/db\n$/ });
    t.strictSame(log().sort(), ['freeze0', 'freeze1', 'thaw0', 'thaw1']);
  });
}

t.test('--parallelism bounds the pods that are being asked', async (t) => {
  const cluster = createCluster(t);
  const names = ['0', '1', '2', '3', '4'];
  cluster.list(names.map((name) => podSpec(name, DB)));
  for (const name of names)
    cluster.beforeExec(name, `echo in >>log; until [ -e go ]; do sleep 0.01; done; echo out >>log; exit 1`);
  const caller = cluster.start(['notify', 'freeze', '--parallelism=2']);
  await until(() => logOf(cluster.host).length >= 2);
  writeFileSync(cluster.path('go'), '');
  await caller.done;
  let inside = 0;
  t.equal(Math.max(...logOf(cluster.host).map((line) => (inside += line === 'in' ? 1 : -1))), 2);
});

t.test('no pods, no kubectl, or a kubectl that fails', async (t) => {
  const cluster = createCluster(t);
  cluster.list([]);
  for (const args of [[...UNDO, '--', 'true'], ['status']])
    t.matchStrict(await cluster.start(args).done, { code: 1, stderr: 'matches "app=db": check the labels' });
  const pod = JSON.stringify(podSpec('0', DB));
  for (const output of ['Please log in', '', `{"items":[${pod},`, `{"items":[${pod},{}]}`]) {
    writeFileSync(cluster.path('pods.json'), output);
    t.matchStrict(await cluster.start(['status']).done, { code: 1, stderr: 'not a whole list of pods' });
  }
  const bare = await cluster.host.run(['status', '-l', 'app=db'], { env: { PATH: '/nowhere' } });
  t.matchStrict(bare, { code: 2, stderr: '--selector needs kubectl' });
});

t.test('status shows which pods are stuck, and why', async (t) => {
  const { cluster } = await replicas(t, 'good');
  const unscheduled = {
    phase: 'Pending',
    containerStatuses: [],
    conditions: [{ status: 'False', reason: 'Unschedulable', message: 'no room' }],
  };
  const lastState = { terminated: { exitCode: 124, message: 'vault never appeared\nit timed out\n' } };
  const pods = [
    podSpec('good', DB),
    podSpec('stuck', [...DB, wrapped('proxy')]),
    podSpec('pending', DB, { status: unscheduled }),
    podSpec('crashing', DB, { status: { containerStatuses: [{ name: 'db', state: CRASHING, lastState }] } }),
  ];
  cluster.list(pods);
  await cluster.wrap('stuck', 'proxy', [noting('reload')]);
  await cluster.host
    .wrap('db', ['--birth-deps=prxy', `--graveyard=${cluster.path('stuck')}`], ['true'])
    .logs('waiting');
  const { code, stdout } = await cluster.start(['status']).done;
  t.equal(code, 0);
  t.strictSame(stdout.replace(/ +/g, ' ').split('\n'), [
    'POD UID CONTAINER NAME STATE CODE REASON',
    'good uid-good db db ready - -',
    'stuck uid-stuck db db waiting - -',
    'stuck uid-stuck proxy proxy ready - -',
    'pending uid-pending db - not-running - Unschedulable',
    'crashing uid-crashing db - not-running - CrashLoopBackOff',
    '',
    'stuck: db waits for prxy:ready before it starts: it has not appeared',
    'stuck: prxy, awaited by db, never appeared: did you mean proxy?',
    'pending: db: Unschedulable: no room',
    'crashing: db: CrashLoopBackOff: it last exited with 124: vault never appeared; it timed out',
    '',
  ]);
  cluster.list([pods[0], podSpec('bare', [{ name: 'db' }])]);
  t.strictSame(await rowsOf(cluster.start(['status', '--json']), ({ state, notifiers }) => [state, notifiers].join()), [
    1,
    ['ready,freeze,thaw', 'no-wrapper,'],
  ]);
});
