import fc from 'fast-check';
import t from 'tap';
import { judge } from '../../support/simulation/judge.js';
import * as machine from '../../support/simulation/machine.js';
import { MUTATIONS, without } from '../../support/simulation/mutations.js';
import { FAMILIES, rarities } from '../../support/simulation/pods.js';
import { PROPERTIES } from '../../support/simulation/properties.js';

t.setTimeout(0);
t.strictSame(Object.keys(MUTATIONS), Object.keys(PROPERTIES), 'every property has a mutation');

for (const [property, mutations] of Object.entries(MUTATIONS)) {
  const holdsIn = (machine, pod) => !judge(machine, pod).broken.has(property);
  for (const [rule, family] of mutations) {
    const mutated = await without(rule).catch((error) => void t.fail(error.message));
    if (!mutated) continue;
    const search = fc.property({ ...FAMILIES, rarities }[family], (pod) => holdsIn(mutated, pod));
    const { counterexample, numRuns } = fc.check(search, {
      numRuns: 3000,
      seed: 1,
      unbiased: true,
      endOnFailure: true,
    });
    // Run again, so that an exception does not pass for a broken property.
    const verdicts = counterexample && [mutated, machine].map((one) => holdsIn(one, counterexample[0]));
    t.strictSame(verdicts, [false, true], `"${property}" fails at pod ${numRuns} without the rule: ${rule}`);
  }
}
