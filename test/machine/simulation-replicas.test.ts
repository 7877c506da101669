// Pods in which the keystone has copies, with a proxy that serves them and a report that waits for their success.
import fc from 'fast-check';
import t from 'tap';
import * as machine from '../support/simulation/machine.js';
import { without } from '../support/simulation/mutations.js';
import { container, pod } from '../support/simulation/rarities.js';
import { mayHaveSucceeded } from '../support/simulation/truth.js';
import { World } from '../support/simulation/world.js';

const oneOf = fc.constantFrom;
const copy = fc.record({
  launchAt: oneOf(0, 5, 100, 3000),
  runsFor: oneOf(0, 100, 3000, 9000),
  code: oneOf(0, 0, 0, 3),
});
const fault = fc.record({
  kind: oneOf('kill', 'SIGTERM', 'stop', 'kill the supervisor'),
  target: oneOf('worker', 'worker.2'),
  after: fc.nat(30),
  wait: oneOf(0, 200, 2000),
});
const pods = fc
  .tuple(
    fc.array(copy, { minLength: 2, maxLength: 4 }),
    fc.array(fault, { maxLength: 2 }),
    fc.integer({ min: 1, max: 2 ** 30 }),
  )
  .map(([copies, faults, seed]) =>
    pod({
      keystones: ['worker', 'report'],
      sidecars: ['proxy'],
      releaseOn: 'exit',
      seed,
      faults,
      containers: [
        ...copies.map(({ launchAt, ...child }, index) =>
          container(index === 0 ? 'worker' : `worker.${index + 1}`, {
            copyOf: 'worker',
            launchAt,
            children: [{ ...child, stopsAfter: 5, stopCode: 0 }],
          }),
        ),
        container('proxy'),
        container('report', {
          birth: [{ peer: 'worker', condition: 'succeeded' }],
          children: [{ runsFor: 0, code: 0 }],
        }),
      ],
    }),
  );

/** The properties that the pod breaks, and whether its report ran. */
function judge(machine, pod) {
  const broken = [];
  let hasReported = false;
  const observe = (moment, { name, world, exitCode }) => {
    const copies = world.containers
      .filter(({ copyOf }) => copyOf)
      .flatMap(({ wrappers }) => wrappers.filter((one) => one.hasAppeared));
    if (moment === 'stops' && name === 'proxy' && copies.some(({ isAlive }) => isAlive))
      broken.push('the proxy outlives every copy');
    if (moment === 'starts' && name === 'report') {
      hasReported = true;
      if (!copies.every((one) => !one.isAlive && mayHaveSucceeded(one)))
        broken.push('a success is that of all the copies');
    }
    if (moment === 'rests' && exitCode === undefined && copies.length > 0) broken.push('the pod ends');
  };
  new World(machine, pod, observe).run();
  return { broken, hasReported };
}

const samples = fc.sample(pods, { numRuns: 300, seed: 1 });
const verdicts = samples.map((pod) => judge(machine, pod));
t.strictSame(
  verdicts.flatMap(({ broken }) => broken),
  [],
  'every property holds',
);
t.ok(verdicts.filter(({ hasReported }) => hasReported).length >= 10, 'and the report does run');

const firstOnly = await without('every copy counts');
t.strictSame(
  [...new Set(samples.flatMap((pod) => judge(firstOnly, pod).broken))].sort(),
  ['a success is that of all the copies', 'the pod ends', 'the proxy outlives every copy'],
  'which none would if the first copy spoke for all',
);
