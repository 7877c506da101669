// The first container to read a page of the executable is charged for it. Under a tight limit the kernel drops pages
// that are about to be needed, and the same ones are read again and again.
import { join } from 'node:path';
import { runEngine, whyNoEngine, withFolder } from '../../test/support/platforms/engines.js';
import { root } from '../build/paths.js';
import { rounded } from './samples.js';
import type { Results } from './section.js';
import { epitaph, NAMED, PLAIN } from './subjects.js';

const ENGINE = 'vm-run.sh';

interface Attempt {
  subject: string;
  limitMiB: number;
  exitCode: number;
  seconds: number;
  readMiB: number;
}

export const whyNoMachine = (): string | undefined => whyNoEngine(ENGINE);

export async function cold(): Promise<Results> {
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  const flags = ['--arch', arch, '--append', 'no_timer_check', '--timeout', '1200'];
  const files = { epitaph, 'cold.sh': join(root, 'tools/bench/programs/cold.sh') };
  const { exitCode, stdout, stderr } = await withFolder(files, (folder) =>
    runEngine(ENGINE, [...flags, folder, 'cold.sh']),
  );
  if (exitCode !== 0) throw new Error(`${ENGINE} failed: ${stderr}`);
  const attempts = stdout.split('\n').map(readAttempt);
  const [named = [], plain = []] = ['named', 'plain'].map((name) => attempts.filter(({ subject }) => subject === name));

  const smallest = {
    title: 'The smallest memory limit with a cold cache',
    headings: ['', 'Runs without reading its file over and over (MiB)', 'Finishes, if slowly (MiB)'],
    rows: [
      [NAMED, ...smallestLimits(named)],
      [PLAIN, ...smallestLimits(plain)],
    ],
  };
  const sweep = {
    title: 'A named wrapper with a cold cache, under emulation',
    headings: ['Limit (MiB)', 'Read from disk (MiB)', 'Time (s)', 'Finished'],
    rows: named.map(({ limitMiB, readMiB, seconds, exitCode }) => [
      ...[limitMiB, readMiB, seconds].map(rounded),
      exitCode === 0 ? 'Yes' : 'No',
    ]),
  };
  return { tables: [smallest, sweep], targets: [] };
}

function readAttempt(line: string): Attempt {
  const [subject = '', ...words] = line.split(' ');
  const [limitMiB = NaN, exitCode = NaN, hundredths = NaN, readKiB = NaN] = words.map(Number);
  return { subject, limitMiB, exitCode, seconds: hundredths / 100, readMiB: readKiB / 1024 };
}

/** The attempts come with the largest limit first. That one is so large that nothing is read twice. */
function smallestLimits(attempts: readonly Attempt[]): string[] {
  const lastBefore = (fails: (attempt: Attempt) => boolean): string => {
    const failure = attempts.findIndex(fails);
    return String((failure < 0 ? attempts.at(-1) : attempts[failure - 1])?.limitMiB ?? 'None');
  };
  const readOnce = attempts[0]?.readMiB ?? NaN;
  return [
    lastBefore(({ exitCode, readMiB }) => exitCode !== 0 || readMiB > 2 * readOnce),
    lastBefore(({ exitCode }) => exitCode !== 0),
  ];
}
