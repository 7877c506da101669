// A few of the seeds of `npm run compare`, and the proof that its verdict can fail.
import t from 'tap';
import { planProject } from '../../../tools/compare/plan.js';
import { compare, faultsOf } from '../../../tools/compare/verdict.js';
import { needsDocker } from '../../support/e2e/prepare.js';

t.setTimeout(0);
const { skip } = await needsDocker();

for (const seed of [1, 2]) {
  t.test(`seed ${seed} goes as in plain compose`, { skip }, async (t) => {
    t.strictSame(await compare(t, planProject(seed, 6)), []);
  });
}

t.test('the verdict sees each kind of fault', async (t) => {
  const step = { calls: [{ words: ['run'], work: { name: 'tests', code: 0, copies: 1, needsMigration: true } }] };
  const good = { codes: [0], journal: ['end migrate 0', 'begin tests', 'end tests 0'], serving: ['db-1'] };
  const judge = (ours, plain) => faultsOf({ kind: 'stack' }, step, { ...good, ...plain }, { ...good, ...ours }).join();
  t.equal(judge({}), '');
  t.matchStrict(judge({ hang: 'for ever' }), 'a hang');
  t.matchStrict(judge({}, { codes: [1] }), 'a success that plain compose did not report');
  t.matchStrict(judge({ codes: [124] }), /a failure where plain compose worked.*another exit code/);
  t.matchStrict(judge({ journal: good.journal.slice(0, 2) }), /work that was not done.*skipped or cut off/);
  t.matchStrict(judge({ journal: good.journal.slice(1) }), 'without its migration');
  t.matchStrict(judge({ serving: [] }), 'other servers');
});
