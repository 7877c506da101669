// Whole pods of the real state machine, on a virtual clock. SIMULATION_PODS and SIMULATION_SEED make a longer run.
import fc from 'fast-check';
import t from 'tap';
import { describe, judge } from '../support/simulation/judge.js';
import * as machine from '../support/simulation/machine.js';
import { FAMILIES, rarities } from '../support/simulation/pods.js';
import { SITUATIONS } from '../support/simulation/situations.js';

const total = Number(process.env.SIMULATION_PODS ?? 1200);
const seed = Number(process.env.SIMULATION_SEED ?? 1);
const LEAST_PODS_FOR_A_SITUATION = 3;
const podsWith = new Map(Object.keys(SITUATIONS).map((situation) => [situation, 0]));

t.setTimeout(0);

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

for (const [family, pods] of Object.entries(FAMILIES))
  check(family, pods, Math.ceil(total / Object.keys(FAMILIES).length));
check('rarities', rarities, 90);

for (const [situation, count] of podsWith) t.ok(count >= LEAST_PODS_FOR_A_SITUATION, `${situation}: ${count} pods`);
