// `npm run test:mutations` is slow, so this quick check shows at once that a refactoring has lost a rule's marker.
import t from 'tap';
import { find, MARKERS, mutate } from '../support/simulation/mutate.js';
import { EDITS } from '../support/simulation/mutations.js';

t.test('every rule is marked once in lib/, before code that can be replaced', async (t) => {
  for (const [rule, edit] of Object.entries(EDITS))
    t.doesNotThrow(() => (typeof edit === 'function' ? edit(find(rule).code, find) : find(rule)), rule);
});

t.test('every marker is used by a mutation', async (t) => {
  const used = Object.keys(EDITS);
  for (const edit of Object.values(EDITS)) if (typeof edit === 'function') edit('', (rule) => used.push(rule));
  t.strictSame(
    MARKERS.map(({ rule }) => rule).filter((rule) => !used.includes(rule)),
    [],
  );
});

t.test('a rule with no marker is an error', async (t) => {
  await t.rejects(mutate('no such rule', 'false'), /0 times/);
});
