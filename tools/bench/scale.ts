// Whether ten times as many peers, pods or processes cost about ten times as much, and no more.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { attempt } from '../../lib/log/errors.js';
import type { Table } from './report.js';
import { interleave, median, rounded } from './samples.js';
import { atMost, type Results, type Settings, type Target } from './section.js';
import { Stage } from './stage.js';
import { compiled, epitaph } from './subjects.js';
import { upCommand } from './up-subjects.js';
import { childrenOf, privateMiBOf, readProc } from './usage.js';

const MOST_FOR_TEN_TIMES = 12;
const SAMPLE_MS = 5;
/** About what kubectl prints for one pod. */
const POD_BYTES = 10_000;
/** Each of the things that are counted prints this once, which shows that the work was done. */
const MARK = 'counted';

const COSTS = { cpuMs: 'Processor time (ms)', peakMiB: 'Peak private memory (MiB)', descriptors: 'Descriptors' };
type Cost = Record<keyof typeof COSTS, number>;

interface Workload {
  title: string;
  counted: string;
  /** The last is ten times the first. */
  sizes: number[];
  /** Writes what it needs into the directory, and gives the command. */
  prepare: (directory: string, size: number) => string[];
}

const numbered = (prefix: string, count: number): string[] => Array.from({ length: count }, (_, n) => `${prefix}${n}`);

function buryPeers(directory: string, count: number): string {
  const time = JSON.stringify(new Date().toISOString());
  const life = `Appeared: ${time}\nBorn: ${time}\nReady: ${time}\nReason: Exited\nExitCode: 1\nDied: ${time}\n`;
  for (const name of numbered('peer', count))
    writeFileSync(join(directory, name), `Format: 1\nInstance: "${name}"\nMessage: "${MARK}"\n${life}`);
  return `--graveyard=${directory}`;
}

/** The stand-in for kubectl answers for each pod at once, so all that is left is the caller's own work. */
function notifyPods(directory: string, count: number): string[] {
  const spec = { containers: [{ name: 'db', command: ['/epitaph/epitaph', '--name=db', '--', 'serve'] }] };
  const items = numbered('db-', count).map((name) => ({
    metadata: { name, uid: name, annotations: { padding: 'x'.repeat(POD_BYTES) } },
    spec,
    status: { phase: 'Running' },
  }));
  writeFileSync(join(directory, 'pods.json'), JSON.stringify({ items }));
  const time = new Date().toISOString();
  const outcome = { start: time, end: time, success: true, error: null, message: null, output: null };
  const answer = JSON.stringify({ answers: [{ name: 'db', ...outcome, output: MARK, undo: outcome }] });
  const script = `#!/bin/sh
    [ "$1" = exec ] || exec cat '${directory}/pods.json'
    echo '${answer}'
    [ "$2" != -i ] || { until [ "\${#line}" -gt 2 ]; do read -r line || exit; done; echo '${answer}'; }`;
  writeFileSync(join(directory, 'kubectl'), script, { mode: 0o755 });
  return [epitaph, 'notify', 'freeze', '--selector=app=db'];
}

const WORKLOADS: Workload[] = [
  {
    title: '`status`',
    counted: 'tombstones',
    sizes: [100, 400, 1000],
    prepare: (directory, size) => [epitaph, 'status', buryPeers(directory, size)],
  },
  {
    title: '`--on-peer-exit`',
    counted: 'ended peers',
    sizes: [100, 400, 1000],
    prepare: (directory, size) => [
      ...[epitaph, buryPeers(directory, size), '--name=watcher', '--action-timeout=never'],
      ...[`--on-peer-exit=exec:echo ${MARK}`, '--', 'true'],
    ],
  },
  {
    title: '`notify --selector`',
    counted: 'pods',
    sizes: [50, 200, 500],
    prepare: (directory, size) => notifyPods(directory, size),
  },
  {
    title: '`notify --selector --undo`',
    counted: 'pods',
    sizes: [50, 200, 500],
    prepare: (directory, size) => [...notifyPods(directory, size), '--undo=thaw', '--', 'true'],
  },
  {
    title: '`up`',
    counted: 'sidecars',
    sizes: [10, 20, 50, 100],
    prepare(directory, size) {
      const sidecars = numbered('sidecar', size);
      const sidecar = { command: ['sh', '-c', `echo ${MARK}; exec sleep 3600`] };
      const processes = {
        ...Object.fromEntries(sidecars.map((name) => [name, { ...sidecar }])),
        job: { command: ['true'] },
      };
      return upCommand(directory, { keystones: ['job'], sidecars, processes });
    },
  },
  {
    title: '`up` and an env file of 30 KB',
    counted: 'processes',
    sizes: [10, 100],
    prepare(directory, size) {
      const lines = numbered('VARIABLE_', 500).map((name) => `${name}=`.padEnd(59, 'x'));
      writeFileSync(join(directory, 'big.env'), `${lines.join('\n')}\n`);
      const process = { command: ['echo', MARK], 'env-file': 'big.env' };
      return upCommand(directory, {
        processes: Object.fromEntries(numbered('process', size).map((name) => [name, { ...process }])),
      });
    },
  },
];

export async function scale({ scaled }: Settings): Promise<Results> {
  const meter = await compiled('meter');
  const keys = Object.keys(COSTS) as (keyof Cost)[];
  const [tables, targets]: [Table[], Target[]] = [[], []];
  for (const { title, counted, sizes, prepare } of WORKLOADS) {
    const contenders = sizes.map((size) => ({
      subject: String(size),
      measure: () => Stage.with(({ directory }) => costOf(meter, directory, prepare(directory, size), size)),
    }));
    const results = await interleave(scaled(5), contenders);
    const medians = results.map(({ samples }) => keys.map((key) => median(samples.map((cost) => cost[key]))));
    const growth = keys.map((_, column) => (medians.at(-1)?.[column] ?? NaN) / (medians[0]?.[column] ?? NaN));
    const rows = medians.map((costs, row) => [`${sizes[row]} ${counted}`, ...costs.map(rounded)]);
    tables.push({
      title: `${title}, by the number of ${counted} (medians)`,
      headings: ['', ...Object.values(COSTS)],
      rows: [...rows, ['Last row to first', ...growth.map((ratio) => `${rounded(ratio)}×`)]],
    });
    const target = `${title}, with 10 times the ${counted}: the cost that grows most`;
    targets.push(atMost(target, Math.max(...growth), MOST_FOR_TEN_TIMES));
  }
  return { tables, targets };
}

async function costOf(meter: string, directory: string, command: string[], size: number): Promise<Cost> {
  const file = join(directory, '.time');
  const env = { PATH: `${directory}:${process.env.PATH}`, TMPDIR: directory };
  const run = execa(meter, [file, ...command], { env, extendEnv: false, all: true });
  const peak = { peakMiB: 0, descriptors: 0 };
  let own: number[] = [];
  const sample = (): void => {
    if (own.length === 0) own = initAndSupervisor(run.pid ?? 0);
    const descriptors = own.flatMap((pid) => readdirSync(`/proc/${pid}/fd`)).length;
    peak.descriptors = Math.max(peak.descriptors, descriptors);
    // A process that has ended shows no memory.
    peak.peakMiB = Math.max(peak.peakMiB, privateMiBOf(own) || 0);
  };
  const sampler = setInterval(() => attempt(sample), SAMPLE_MS);
  const { all } = await run.finally(() => clearInterval(sampler));
  const marks = all.split('\n').filter((line) => line.endsWith(MARK)).length;
  if (marks !== size) throw new Error(`${command.join(' ')} did its work ${marks} times, not ${size}`);
  return { cpuMs: Number(readFileSync(file, 'utf8')) / 1000, ...peak };
}

/** None until both are there. */
function initAndSupervisor(meter: number): number[] {
  const [init = 0] = childrenOf(meter);
  const supervisor = childrenOf(init).find((pid) => readProc(`${pid}/comm`) === 'supervisor\n');
  return supervisor === undefined ? [] : [init, supervisor];
}
