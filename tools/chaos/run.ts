// Runs pods of real wrappers, and groups of `up`, under random delays, TERMs and KILLs. It judges them by what their
// children wrote.
import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { dist } from '../build/paths.js';
import { wholeNumber } from '../whole-number.js';
import { canLimitMemory } from './group/memory-limit.js';
import { planGroup } from './group/plan.js';
import { runGroup } from './group/platform.js';
import { withoutStreams } from './group/streams.js';
import * as groupVerdict from './group/verdict.js';
import { planPod } from './pod/plan.js';
import { runPod } from './pod/platform.js';
import * as podVerdict from './pod/verdict.js';
import { NAMESPACE } from './sandbox.js';

/** A pod or a group takes a second or two, and twenty if it waits out every timeout that it has. */
const PATIENCE_MS = 90_000;
const EPITAPH = [join(dist, 'epitaph')];

/** What became of one seed. */
interface Trial {
  situations: [name: string, count: number][];
  findings: [name: string, lines: string[]][];
  /** Its plan, its journal and its log. */
  story: () => string[];
}

const howMany = (kind: string, count: number, other: string): Option =>
  new Option(`--${kind} <count>`, `how many ${kind} to run; given alone, no ${other} run`)
    .argParser(wholeNumber)
    .default(count)
    .implies({ [other]: 0 });

const { pods, groups, seed, jobs } = new Command('npm run chaos --')
  .addOption(howMany('pods', 1000, 'groups'))
  .addOption(howMany('groups', 200, 'pods'))
  .option('--seed <number>', 'the seed of the first pod and group; each next one has the next', wholeNumber, 1)
  .option('--jobs <count>', 'how many run at once', wholeNumber, 2 * availableParallelism())
  .parse()
  .opts<Record<'pods' | 'groups' | 'seed' | 'jobs', number>>();

if (spawnSync('unshare', [...NAMESPACE, 'true']).status !== 0) {
  console.error("chaos needs Linux, util-linux's unshare, and permission to make user and PID namespaces");
  process.exit(2);
}
// Pods in which nothing starts would pass every verdict.
if (spawnSync('unshare', [...NAMESPACE, ...EPITAPH, '--', 'true']).status !== 0) {
  console.error('chaos needs the one-file executable, and dist/epitaph does not run: see what `npm run build` says');
  process.exit(2);
}
if (groups > 0 && !canLimitMemory) console.error('no group will have a memory limit: that needs root and cgroup v1');

if (pods > 0) await runAll('pods', pods, tryPod);
if (groups > 0) await runAll('groups', groups, tryGroup);

async function runAll(kind: string, total: number, tryOne: (seed: number) => Promise<Trial>): Promise<void> {
  const start = process.uptime();
  const counts = new Map<string, number>();
  const add = (name: string, count: number): void => void counts.set(name, (counts.get(name) ?? 0) + count);
  let next = 0;
  const work = async (): Promise<void> => {
    while (next < total) {
      const ownSeed = seed + next++;
      if (next % 100 === 0) console.error(`${next} of ${total} ${kind}`);
      const { situations, findings, story } = await tryOne(ownSeed);
      for (const [name, count] of situations) add(name, count);
      for (const [name, lines] of findings) add(name, lines.length);
      const faults = findings.flatMap(([, lines]) => lines);
      if (faults.length === 0) continue;
      process.exitCode = 1;
      const replay = `FAILED: ${faults.join('; ')}\nreplay: npm run chaos -- --seed ${ownSeed} --${kind} 1`;
      console.log([replay, ...story(), ''].join('\n\n'));
    }
  };
  await Promise.all(Array.from({ length: jobs }, work));
  console.log(`${total} ${kind} from seed ${seed}, in ${Math.round(process.uptime() - start)} s`);
  for (const [name, count] of counts) console.log(`${String(count).padStart(7)}  ${name}`);
}

async function tryPod(seed: number): Promise<Trial> {
  const evidence = await runPod(planPod(seed), EPITAPH, PATIENCE_MS);
  const { plan, launches, journal, log } = evidence;
  return {
    situations: Object.entries(podVerdict.SITUATIONS).map(([name, applies]) => [
      name,
      launches.filter((launch) => applies(evidence, launch)).length,
    ]),
    findings: Object.entries(podVerdict.DETECTORS).map(([name, detect]) => [name, detect(evidence)]),
    story: () => [listed([plan.restartPolicy, ...plan.containers, ...plan.faults]), journal.join('\n'), log],
  };
}

async function tryGroup(seed: number): Promise<Trial> {
  const evidence = await runGroup(planGroup(seed), EPITAPH, PATIENCE_MS);
  const { plan, journal, output, code, memoryKills } = evidence;
  const { members, faults, ...setting } = plan;
  return {
    situations: Object.entries(groupVerdict.SITUATIONS).map(([name, applies]) => [name, Number(applies(evidence))]),
    findings: Object.entries(groupVerdict.DETECTORS).map(([name, detect]) => [name, detect(evidence)]),
    story: () => [
      listed([setting, ...members, ...faults]),
      // An endless writer has thousands of lines that are alike.
      journal.filter((line, place) => !line.startsWith('job wr') || journal.indexOf(line) === place).join('\n'),
      withoutStreams(output[2]),
      listed([{ code, memoryKills }]),
    ],
  };
}

function listed(parts: unknown[]): string {
  return parts.map((part) => JSON.stringify(part)).join('\n');
}
