import t from 'tap';
import { INITIAL_GROUP, stepGroup } from '../../lib/up/state.js';
import { planOf } from '../support/up-plan.js';

t.test('signals within half a second count as one', async (t) => {
  const plan = await planOf('processes: {a: {command: "true"}}\n');
  let state = INITIAL_GROUP;
  const counts = [0, 10, 499, 500, 999, 1000].map((at) => {
    [state] = stepGroup(plan, state, { type: 'signal', signal: 15, at });
    return state.signals.count;
  });
  t.strictSame(counts, [1, 1, 1, 2, 2, 3]);
});
