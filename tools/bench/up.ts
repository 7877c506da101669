import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import type { Table } from './report.js';
import { type Figure, interleave, median, medianOf, rounded } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { settle, Stage } from './stage.js';
import { countIn, type Footprint, Group, IDLE } from './up-group.js';
import { type Manager, managers, missingPeers, SUPERVISORD, UP, upCommand, writeScripts } from './up-subjects.js';
import { privateMiBOf, SETTLE_MS } from './usage.js';

const FEW = 10;
const MANY = 50;
const LINE = '123456789\n';
const OUTPUT_MB = 40;
const PEAK_POLL_MS = 20;
/** What the scripts print. No prefix holds either. */
const STARTED = '+';
const DONE = '=';

interface Start extends Footprint {
  wallMs: number;
  cpuMs: number;
  settledCpuMs: number;
}

export async function up({ scaled }: Settings): Promise<Results> {
  for (const peer of missingPeers) console.log(`Left out ${peer}: it is not in /usr/bin.\n`);
  const few = await measureAll(scaled(3), (manager) => startGroup(manager, FEW));
  const many = await measureAll(1, (manager) => startGroup(manager, MANY));
  const output = await measureAll(scaled(3), copyOutput);
  const recovery: Figure = {
    title: `The supervisor of ${FEW} processes is killed, until its successor acts`,
    unit: 'ms',
    rows: await interleave(scaled(5), [{ subject: UP, measure: replaceSupervisor }]),
    baseline: UP,
  };

  const further = (key: keyof Footprint) => (subject: string) =>
    (many(key)(subject) - few(key)(subject)) / (MANY - FEW);
  const against = (key: keyof Start): number => few(key)(UP) / few(key)(SUPERVISORD);
  const footprint = (column: (key: keyof Footprint) => Column): Record<string, Column> => ({
    'Private memory (MiB)': column('privateMiB'),
    'Shared pages counted once (MiB)': column('unsharedMiB'),
    'PSS, with files (MiB)': column('pssMiB'),
    Pids: column('pids'),
  });
  return {
    tables: [
      table(`What it takes to supervise ${FEW} processes`, footprint(few)),
      table(`Each further process, from ${FEW} to ${MANY}`, footprint(further)),
      table(`Until ${FEW} processes have started`, {
        'Time (ms)': few('wallMs'),
        'Processor time (ms)': few('cpuMs'),
        'Processor time 1 s later (ms)': few('settledCpuMs'),
      }),
      table(`${OUTPUT_MB} MB of output, in lines of ${LINE.length} bytes`, {
        'MB a second': (subject) => OUTPUT_MB / output('seconds')(subject),
        'Peak private memory (MiB)': output('peakMiB'),
      }),
      recovery,
    ],
    targets: [
      atMost(`Private memory for ${FEW} processes`, few('privateMiB')(UP), 22, 'MiB'),
      atMost(`Private memory for ${FEW} processes, against supervisord`, against('privateMiB'), 1),
      atMost('Private memory for each further process', further('privateMiB')(UP), 0.5, 'MiB'),
      atMost('Pids for each further process', further('pids')(UP), 1, 'pid'),
      atMost(`Processor time until ${FEW} processes have started`, few('cpuMs')(UP), 300, 'ms'),
      atMost(`Time until ${FEW} processes have started, against supervisord`, against('wallMs'), 1),
      atMost('Time for 20 MB of short lines', (output('seconds')(UP) * 20) / OUTPUT_MB, 1, 's'),
      atMost(recovery.title, medianOf(recovery, UP), 250, 'ms'),
    ],
  };
}

type Column = (subject: string) => number;

/** Measures the managers in turn, and gives the medians of each figure. */
async function measureAll<Sample extends Record<keyof Sample, number>>(
  rounds: number,
  measure: (manager: Manager) => Promise<Sample>,
): Promise<(key: keyof Sample) => Column> {
  const rows = await interleave(
    rounds,
    managers.map(([subject, manager]) => ({ subject, measure: () => measure(manager) })),
  );
  return (key) => (subject) => median(rows.find((row) => row.subject === subject)?.samples.map((it) => it[key]) ?? []);
}

function table(title: string, columns: Record<string, Column>): Table {
  return {
    title,
    headings: ['', ...Object.keys(columns)],
    rows: managers.map(([subject]) => [subject, ...Object.values(columns).map((column) => rounded(column(subject)))]),
  };
}

function startGroup(manager: Manager, count: number): Promise<Start> {
  return Stage.with(({ directory }) => {
    const scripts = writeScripts(directory, count, `echo ${STARTED}; ${IDLE}`);
    return Group.with(directory, manager(directory, scripts), async (group) => {
      const wallMs = (await group.prints(STARTED, count)) - group.startTime;
      const cpuMs = group.cpuMs();
      await pause(SETTLE_MS);
      return { wallMs, cpuMs, settledCpuMs: group.cpuMs(), ...group.footprint() };
    });
  });
}

function copyOutput(manager: Manager): Promise<{ seconds: number; peakMiB: number }> {
  const lines = (OUTPUT_MB * 1e6) / LINE.length;
  return Stage.with(({ directory }) => {
    const file = join(directory, 'lines');
    writeFileSync(file, `${LINE.repeat(lines)}${DONE}\n`);
    // The end of its first sleep is the starting shot.
    const scripts = writeScripts(directory, 1, `echo ${STARTED}; sleep 3600; cat '${file}'; ${IDLE}`);
    return Group.with(directory, manager(directory, scripts), async (group) => {
      await group.prints(STARTED);
      await pause(SETTLE_MS);
      const script = group.named('run');
      const own = group.own().filter((pid) => !script.includes(pid));
      let peakMiB = 0;
      const sample = (): void => void (peakMiB = Math.max(peakMiB, privateMiBOf(own)));
      const timer = setInterval(sample, PEAK_POLL_MS);
      const done = group.prints(DONE).finally(() => clearInterval(timer));
      const start = performance.now();
      for (const pid of group.named('sleep')) process.kill(pid);
      const seconds = ((await done) - start) / 1000;
      sample();
      const arrived = countIn(Buffer.concat(group.output), '9');
      if (arrived !== lines) throw new Error(`${arrived} of ${lines} lines arrived`);
      return { seconds, peakMiB };
    });
  });
}

function replaceSupervisor(): Promise<number> {
  // Only a supervisor knows the stop signal, so an init that gave up and sent TERM would not count.
  const script = `trap 'echo ${DONE}; exit' USR1; echo ${STARTED}; read line`;
  const helper = { command: ['sh', '-c', script], stdin: 'open', 'stop-signal': 'USR1' };
  const helpers = Object.fromEntries(Array.from({ length: FEW - 1 }, (_, index) => [`p${index}`, { ...helper }]));
  const job = { command: ['sh', '-c', `echo ${STARTED}; ${IDLE}`] };
  return Stage.with(({ directory }) =>
    Group.with(
      directory,
      upCommand(directory, { keystones: ['job'], processes: { job, ...helpers } }),
      async (group) => {
        await group.prints(STARTED, FEW);
        await settle(500);
        const victims = [...group.named('supervisor'), ...group.named('sleep')];
        if (victims.length !== 2) throw new Error('the group does not have one supervisor and one job to kill');
        const acted = group.prints(DONE);
        const start = performance.now();
        for (const pid of victims) process.kill(pid, 'SIGKILL');
        return (await acted) - start;
      },
    ),
  );
}
