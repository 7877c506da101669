// Runs pods of real wrappers under random delays, TERMs and KILLs, and judges them by what their children wrote.
import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { dist } from './build/paths.js';
import { NAMESPACE } from './chaos/launch.js';
import { planPod } from './chaos/plan.js';
import { type Evidence, runPod } from './chaos/platform.js';
import { DETECTORS, SITUATIONS } from './chaos/verdict.js';

/** A pod takes a second or two, and twenty if it waits out every timeout that it has. */
const PATIENCE_MS = 90_000;

const { pods, seed, jobs } = new Command('npm run chaos --')
  .option('--pods <count>', 'how many pods to run', wholeNumber, 1000)
  .option('--seed <number>', 'the seed of the first pod; each next pod has the next', wholeNumber, 1)
  .option('--jobs <count>', 'how many pods run at once', wholeNumber, 2 * availableParallelism())
  .parse()
  .opts<Record<'pods' | 'seed' | 'jobs', number>>();

if (spawnSync('unshare', [...NAMESPACE, 'true']).status !== 0) {
  console.error("chaos needs Linux, util-linux's unshare, and permission to make user and PID namespaces");
  process.exit(2);
}

const counts = new Map([...Object.keys(SITUATIONS), ...Object.keys(DETECTORS)].map((name) => [name, 0]));
let next = 0;
await Promise.all(Array.from({ length: jobs }, work));
console.log(`${pods} pods from seed ${seed}, in ${Math.round(process.uptime())} s`);
for (const [name, count] of counts) console.log(`${String(count).padStart(7)}  ${name}`);

async function work(): Promise<void> {
  while (next < pods) {
    const podSeed = seed + next++;
    if (next % 100 === 0) console.error(`pod ${next} of ${pods}`);
    tally(podSeed, await runPod(planPod(podSeed), [join(dist, 'epitaph')], PATIENCE_MS));
  }
}

function tally(podSeed: number, evidence: Evidence): void {
  const add = (name: string, found: unknown[]): void => void counts.set(name, (counts.get(name) ?? 0) + found.length);
  for (const [name, applies] of Object.entries(SITUATIONS)) {
    const launches = evidence.launches.filter((launch) => applies(evidence, launch));
    add(name, launches);
  }
  const findings = Object.entries(DETECTORS).flatMap(([name, detect]) => {
    const found = detect(evidence);
    add(name, found);
    return found;
  });
  if (findings.length === 0) return;
  process.exitCode = 1;
  const { restartPolicy, containers, faults } = evidence.plan;
  const plan = [restartPolicy, ...[...containers, ...faults].map((part) => JSON.stringify(part))];
  const replay = `FAILED: ${findings.join('; ')}\nreplay: npm run chaos -- --seed ${podSeed} --pods 1`;
  console.log([replay, plan.join('\n'), evidence.journal.join('\n'), evidence.log].join('\n\n'));
}

function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Expected a whole number from 1.');
  return Number(text);
}
