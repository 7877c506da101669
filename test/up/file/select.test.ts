import t from 'tap';
import { planOf, processesOf, refusesAll } from '../../support/up-plan.js';

const FILE = `
setup: [one, two]
sidecars: [db, proxy]
keystones: [migrate, app, tests]
processes:
  one: {command: x}
  two: {command: x}
  db: {command: x}
  proxy: {command: x}
  migrate: {command: x, release-on: success}
  app: {command: x, birth-deps: migrate:succeeded, death-deps: tests}
  tests: {command: x, birth-deps: app}
  worker: {command: x, birth-deps: migrate:succeeded}
  shell: {command: x, vital-deps: cache, death-deps: "app, cache:failed"}
  cache: {command: x}
`;

t.test('the named processes run with what they need, and the group ends with them', async (t) => {
  // Steps / sidecars / keystones / the rest.
  const cases = {
    tests: 'one two / db proxy / tests / migrate app',
    'tests db cache': 'one two / db proxy / tests / migrate app cache',
    'migrate worker': 'one two / db proxy / migrate worker / ',
    'shell shell': 'one two / db proxy / shell / cache',
    db: 'one two /  / db / ',
    proxy: 'one two / db / proxy / ',
    'proxy db': 'one two /  / db proxy / ',
    one: 'one /  /  / ',
    two: 'one two /  /  / ',
    'one db': 'one two /  / db / ',
  };
  for (const [names, expected] of Object.entries(cases)) {
    const { setup, sidecars, keystones, processes } = await planOf(FILE, { only: names.split(' ') });
    const roles = [setup, sidecars, keystones];
    const rest = processes.map(({ name }) => name).filter((name) => !roles.flat().includes(name));
    t.equal([...roles, rest].map((list) => list.join(' ')).join(' / '), expected, names);
  }
});

t.test('dependencies follow the selection', async (t) => {
  const dependenciesOf = async (name, ...only) => {
    const { settings } = (await processesOf(FILE, { only }))[name];
    return ['birth-deps', 'death-deps'].map((option) => settings[option]?.map(({ label }) => label));
  };
  t.strictSame(await dependenciesOf('proxy', 'db', 'proxy'), [['db:ready'], undefined], 'sidecars keep their order');
  t.strictSame(await dependenciesOf('app', 'app'), [['migrate:succeeded'], undefined]);
  t.strictSame(await dependenciesOf('shell', 'shell'), [undefined, ['cache:failed']]);
});

t.test('a process that is left out is checked, but needs nothing', async (t) => {
  const file = (keys) => `
expand: true
processes:
  a: {command: x, birth-deps: $PEER}
  b: {command: x}
  c: {command: $NO, user: no-such, env-file: no.env, cwd: no/such, ready: [$NO, exec:x $NO], stdin: $NO, ${keys}}
`;
  const options = { only: ['a'], env: { PEER: 'b' } };
  t.strictSame(Object.keys(await processesOf(file('grace-period: $NO'), options)), ['a', 'b']);
  const cases = [
    [file('grace-period: soon'), /:6: grace-period: bad value/],
    [file('birth-deps: d'), /:6: c depends on "d"/],
    [file('restart: "${"'), /:6: .*starts no variable/],
  ];
  await refusesAll(t, cases, options);
  await refusesAll(t, [[FILE, /^up.yaml has no process named "test": did you mean tests\?/]], { only: ['test'] });
});
