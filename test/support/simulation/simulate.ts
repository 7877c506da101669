// Whole pods of the real state machine, on a virtual clock.
import fc from 'fast-check';
import { describe, judge } from './judge.js';
import * as machine from './machine.js';
import { FAMILIES, rarities } from './pods.js';
import { SITUATIONS } from './situations.js';

/** Asserts every property in `total` random pods and in the rarities, and that each situation came up often enough. */
export function simulate(t, { total, seed, leastPodsForSituation }) {
  const podsWith = new Map(Object.keys(SITUATIONS).map((situation) => [situation, 0]));

  function holdsFor(pod) {
    const met = new Set();
    const watch = (moment, wrapper) => {
      for (const situation of podsWith.keys()) if (SITUATIONS[situation][moment]?.(wrapper)) met.add(situation);
    };
    const { broken } = judge(machine, pod, { watch });
    for (const situation of met) podsWith.set(situation, podsWith.get(situation) + 1);
    return broken.size === 0;
  }

  function check(family, pods, numRuns) {
    const { failed, counterexample } = fc.check(fc.property(pods, holdsFor), { numRuns, seed, unbiased: true });
    if (failed) t.comment(describe(judge(machine, counterexample[0])));
    t.notOk(failed, `every property holds in ${numRuns} ${family}`);
  }

  t.setTimeout(0);
  for (const [family, pods] of Object.entries(FAMILIES))
    check(family, pods, Math.ceil(total / Object.keys(FAMILIES).length));
  check('rarities', rarities, 90);
  for (const [situation, count] of podsWith) t.ok(count >= leastPodsForSituation, `${situation}: ${count} pods`);
}
