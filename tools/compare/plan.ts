// Draws a compose project, and what a user does with it.
import { type Pick, pickerFor } from '../chaos/random.js';

export interface Plan {
  kind: 'job' | 'stack';
  /** How the database says that it is ready. */
  readiness: 'none' | 'healthcheck' | 'rare healthcheck' | 'ready';
  /** Whether the wait for the migration is written as depends_on, or as birth-deps. */
  migrationBy: 'depends_on' | 'birth-deps';
  /** These have an option of their own, so they are wrapped whatever their role. */
  withOptions: string[];
  steps: Step[];
}

export interface Step {
  /** Each call starts once the work of the one before has begun, and they end in the opposite order. */
  calls: Call[];
  migrationCode: number;
  /** The service that gets 0.02 of a processor. */
  slow: string | undefined;
  /** The CMD that the tests' Dockerfile has by now. */
  tests: Work;
}

export interface Call {
  words: string[];
  /** What has to run to its end, unless a migration that it needs fails. */
  work?: Work & { copies: number; needsMigration: boolean };
}

export interface Work {
  name: string;
  code: number;
}

export const FIRST_TESTS: Work = { name: 'tests-0', code: 0 };
export const LINT: Work = { name: 'lint', code: 1 };

export function planProject(seed: number, length: number): Plan {
  const pick = pickerFor(seed);
  const kind = seed % 2 === 1 ? 'job' : 'stack';
  const migrationBy = pick('depends_on', 'birth-deps');
  const steps: Step[] = [];
  let isMigrated = false;
  while (steps.length < length) {
    const step = planStep(pick, kind, steps.at(-1)?.tests ?? FIRST_TESTS, `tests-${steps.length + 1}`);
    const words = step.calls.flatMap((call) => call.words);
    const isRestart = words[0] === 'restart';
    // Where compose skips a dependency that the user gave the wrapper, the wrapper waits, and plain compose cannot compare.
    const wouldWait = isRestart ? !isMigrated || step.migrationCode !== 0 : words.includes('--no-deps') && !isMigrated;
    if (migrationBy === 'birth-deps' && wouldWait) continue;
    if (step.calls.some(({ work, words }) => work?.needsMigration || words.at(-1)?.startsWith('--scale')))
      isMigrated = step.migrationCode === 0;
    steps.push(step);
  }
  return {
    kind,
    readiness: pick('none', 'healthcheck', 'rare healthcheck', 'ready'),
    migrationBy,
    withOptions: ['db', 'migrate', 'app', 'tests', 'lint'].filter(() => pick(true, false)),
    steps,
  };
}

function planStep(pick: Pick, kind: Plan['kind'], testsBefore: Work, nextName: string): Step {
  const isRebuilt = pick(true, false, false, false, false, false, false, false, false, false);
  const tests = isRebuilt ? { name: nextName, code: pick(0, 0, 3) } : testsBefore;
  return {
    calls: isRebuilt ? [run('tests', tests, ['--build'])] : planCalls(pick, kind, tests),
    migrationCode: pick(0, 0, 0, 0, 1),
    slow: pick(true, false, false, false, false, false) ? pick('db', 'migrate', 'app', 'tests') : undefined,
    tests,
  };
}

function planCalls(pick: Pick, kind: Plan['kind'], tests: Work): Call[] {
  const up = (copies: number): Call =>
    kind === 'job'
      ? { words: ['up', `--scale=tests=${copies}`], work: { ...tests, copies, needsMigration: true } }
      : { words: ['up', '--detach', `--scale=app=${copies}`] };
  const deps = pick([], [], ['--no-deps']);
  const other: Work = { name: 'other', code: pick(0, 0, 7) };
  const command = ['sh', '/work/work.sh', other.name, String(other.code)];
  return pick(
    [up(1)],
    [up(1)],
    [up(3)],
    [{ words: ['up', '--detach', 'db'] }],
    [run('tests', tests, deps)],
    [run('tests', tests, deps)],
    [run('lint', LINT, deps)],
    [run(pick('app', 'db', 'migrate', 'tests'), other, deps, command)],
    [run(pick('app', 'db', 'migrate', 'tests'), other, deps, command)],
    [run(pick('app', 'lint'), other, deps, [...command, 'until-told']), run('tests', tests, [])],
    [{ words: ['restart', ...pick([], ['db'], ['app'], ['migrate'])] }],
    [{ words: ['stop', ...pick([], ['db'], ['app'])] }],
  );
}

function run(service: string, work: Work, flags: readonly string[], command: string[] = []): Call {
  const needsMigration = ['app', 'tests'].includes(service) && !flags.includes('--no-deps');
  return { words: ['run', '--rm', '-T', ...flags, service, ...command], work: { ...work, copies: 1, needsMigration } };
}
