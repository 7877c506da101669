import t from 'tap';
import { Project } from '../../support/e2e/compose.js';
import { run } from '../../support/e2e/engines.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
const { skip } = await needsDocker('epitaph', 'postgres');
const EXAMPLE = 'compose/postgres/compose.yaml';
const UP = ['up', '--abort-on-container-failure', '--exit-code-from', 'tests'];

// The database is empty at each start, so tests that took the old migration for a new one would fail.
t.test('a database, a migration and tests run in order under three users, twice on one volume', { skip }, async (t) => {
  const project = new Project(t, EXAMPLE);
  for (let round = 0; round < 2; round++) {
    t.matchStrict(await project.compose(...UP).done, { code: 0, output: 'tests passed' });
    t.strictSame(await project.codes(), { db: 0, migrate: 0, tests: 0 });
  }
});

t.test("the tests' code comes out through --exit-code-from", { skip }, async (t) => {
  const project = new Project(t, EXAMPLE, { tests: { command: ['sh', '-c', 'psql -c "TABLE orders" && exit 7'] } });
  t.matchStrict(await project.compose(...UP).done, { code: 7 });
});

t.test('a failed migration keeps the tests from starting', { skip }, async (t) => {
  const project = new Project(t, EXAMPLE, { migrate: { command: ['psql', '-c', 'nonsense'] } });
  t.matchStrict(await project.compose(...UP).done, { code: 1 });
  t.hasStrict(await project.codes(), { migrate: 1, tests: 'created' });
});

// Like many test runners, these exit 0 when they are told to stop.
const politeTests = { tests: { command: ['sh', '-c', 'trap "exit 0" TERM; echo testing; sleep 3600 & wait'] } };

for (const command of [['up'], UP]) {
  t.test(`a killed database fails the tests under \`${command.join(' ')}\``, { skip }, async (t) => {
    const project = new Project(t, EXAMPLE, politeTests);
    const up = project.compose(...command);
    await up.prints('testing');
    await run('docker', ['kill', project.container('db')]);
    const { code } = await up.done;
    t.strictSame(await project.codes(), { db: 137, migrate: 0, tests: 125 });
    if (command === UP) t.not(code, 0);
  });
}
