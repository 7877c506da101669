import t from 'tap';
import { loadConfig } from '../../lib/config/config.js';
import { initialState } from '../../lib/machine/waiting.js';
import { step } from '../../lib/machine/step.js';

/** The pause after each of these lives of a failing child, or "end". */
function pausesAfter(lives, maxRestarts) {
  const { policy } = loadConfig({ restart: ['on-failure'], 'max-restarts': [maxRestarts] }, {});
  let state = initialState(policy, { ignoredSignals: [] }, 0);
  const take = (event, now = state.now) => ({ state } = step(state, event, { now, date: now }));
  take({ type: 'begin' });
  take({ type: 'resynced' });
  return lives.map((life) => {
    take({ type: 'child-started' });
    take({ type: 'child-exited', code: 1, leftovers: false }, state.now + life);
    if (state.phase.outcome) return 'end';
    const pause = state.phase.until - state.now;
    take({ type: 'timer' }, state.phase.until);
    return pause;
  });
}

t.test('the pause doubles from 100 ms to 10 s', async (t) => {
  t.strictSame(pausesAfter(Array(9).fill(1), 'unlimited'), [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
});

t.test('a minute of staying up resets the count, and a moment less does not', async (t) => {
  t.strictSame(pausesAfter([1, 1, 60_000, 1, 1], '2'), [100, 200, 100, 200, 'end']);
  t.strictSame(pausesAfter([1, 1, 59_999], '2'), [100, 200, 'end']);
});
