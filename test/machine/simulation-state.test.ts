import fc from 'fast-check';
import t from 'tap';
import { judge } from '../support/simulation/judge.js';
import * as machine from '../support/simulation/machine.js';
import { without } from '../support/simulation/mutations.js';
import { FAMILIES } from '../support/simulation/pods.js';
import { container, pod } from '../support/simulation/rarities.js';

const MAX_STATE_BYTES = 3000;

function freeze(value) {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}

/** Frozen as well, so that a step which changes the state it was given throws. */
function survivesJson(machine, pod) {
  const storyWith = (keep) => judge(machine, pod, { keep }).world.story.join('\n');
  return storyWith((state) => freeze(JSON.parse(JSON.stringify(state)))) === storyWith(undefined);
}

/** The size of the largest state in a pod where one wrapper watches another being killed and restarted 300 times. */
function largestState(machine) {
  const storm = pod({
    platform: 'Always',
    containers: [container('a'), container('b', { vital: [{ peer: 'a', condition: 'succeeded' }] })],
    faults: Array(300).fill({ kind: 'kill', target: 'a', after: 20, wait: 0 }),
  });
  let bytes = 0;
  const keep = (state) => {
    bytes = Math.max(bytes, JSON.stringify(state).length);
    return state;
  };
  judge(machine, storm, { keep });
  return bytes;
}

t.test('a pod runs the same if each step is taken by a new driver, from a state saved as JSON', async (t) => {
  const pods = Object.values(FAMILIES).flatMap((family) => fc.sample(family, { numRuns: 15, seed: 1 }));
  t.strictSame(
    pods.filter((pod) => !survivesJson(machine, pod)),
    [],
  );
  const forgetful = await without('the state is plain JSON');
  t.ok(
    pods.some((pod) => !survivesJson(forgetful, pod)),
    'which it would not with a NaN in it',
  );
});

t.test('the state does not grow with the restarts of a peer', async (t) => {
  const bytes = largestState(machine);
  t.ok(bytes < MAX_STATE_BYTES, `${bytes} bytes at most`);
  const hoarder = await without('only the latest end of each kind is kept');
  t.ok(largestState(hoarder) > MAX_STATE_BYTES, 'which it would if every end were kept');
});
