import t from 'tap';
import { planOf, refusesAll } from '../../support/up-plan.js';

const FILE = `
setup: [seed]
sidecars: [cache, db]
keystones: [web, worker]
processes:
  seed: {command: x, enabled: false, env-file: missing.env}
  cache: {command: x, enabled: '\${CACHE:-no}'}
  db: {command: x}
  worker: {command: x, enabled: '\${WORKER:-false}'}
  web: {command: x, birth-deps: [worker, 'seed:succeeded', db], vital-deps: cache}
`;

t.test('a process that is not enabled is left out, and nothing waits for it', async (t) => {
  const { processes, ...roles } = await planOf(FILE);
  t.strictSame(roles, { setup: [], keystones: ['web'], sidecars: ['db'], stopWhen: 'all' });
  t.strictSame(
    processes.map(({ name }) => name),
    ['db', 'web'],
  );
  const { 'birth-deps': birth, 'vital-deps': vital } = processes[1].settings;
  t.strictSame([birth.map(({ label }) => label), vital], [['db:ready'], []]);
  t.strictSame(
    (await planOf(FILE, { env: { WORKER: '1' }, only: ['web'] })).processes.map(({ name }) => name),
    ['db', 'worker', 'web'],
  );
});

t.test('leaving processes out never makes a run that cannot end, or that does nothing', async (t) => {
  await refusesAll(t, [
    ['keystones: a\nprocesses: {a: {command: x, enabled: false}, b: {command: x}}', /:1: no keystone is enabled/],
    ['processes: {a: {command: x, enabled: false}}', /:1: no process is enabled/],
    ['processes: {a: {command: x, enabled: false}, b: {command: x, death-deps: a}}', /nothing would stop it/],
    ['processes: {a: {command: x, enabled: maybe}}', /enabled: bad value "maybe"/],
    ['processes: {a: {comand: x, enabled: false}, b: {command: x}}', /did you mean command/],
  ]);
  await refusesAll(t, [[FILE, /worker is asked for, and is not enabled/]], { only: ['worker'] });
});
