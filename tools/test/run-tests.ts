import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { Parser, type Result } from 'tap-parser';
import { Limiter } from '../../lib/io/tasks.js';
import { root } from '../build/paths.js';
import { compileTests } from './compile-tests.js';

export interface TestRun {
  /** Relative to the project's root. */
  file: string;
  /** The form of epitaph that it is to start. */
  form?: 'executable' | 'supervised' | 'departed' | 'npm';
}

/** The test files under a folder, or those of them whose paths hold one of the patterns. */
export function findTests(folder: string, patterns: readonly string[]): string[] {
  return readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .map((file) => join(folder, file))
    .filter(
      (file) => file.endsWith('.test.ts') && (patterns.length === 0 || patterns.some((part) => file.includes(part))),
    )
    .sort();
}

/** Runs tap files, shows the output of those that fail, and ends with the totals. Resolves with the exit code. */
export async function runTests(runs: readonly TestRun[], jobs: number, timeoutSeconds: number): Promise<number> {
  const totals = { passed: 0, failed: 0, skipped: 0 };
  const skipReasons = new Map<string, number>();
  const compiled = await compileTests(runs.map(({ file }) => file));
  const limiter = new Limiter(jobs);
  for (const { file, form } of runs) {
    limiter.add(async () => {
      const env = { TAP_TIMEOUT: String(timeoutSeconds), ...(form && { TEST_FORM: form }) };
      const options = { cwd: root, env, reject: false, stdin: 'ignore' } as const;
      const { failed, stdout, stderr, durationMs } = await execa(
        options,
      )`${process.execPath} --enable-source-maps ${compiled(file)}`;
      const results = topLevelResults(stdout);
      const failures = results.filter(({ ok }) => !ok).length;
      const isBroken = failed || failures > 0 || results.length === 0;
      // A file that crashes, or runs no test, has failed all the same.
      totals.failed += isBroken ? Math.max(failures, 1) : 0;
      for (const { ok, skip } of results) {
        if (ok) totals[skip ? 'skipped' : 'passed']++;
        if (skip) skipReasons.set(String(skip), (skipReasons.get(String(skip)) ?? 0) + 1);
      }
      const title = form ? `${file} (${form})` : file;
      console.log(`${isBroken ? 'FAIL' : 'ok  '} ${title}: ${results.length} in ${(durationMs / 1000).toFixed(1)}s`);
      if (isBroken) console.log(`${stdout}\n${stderr}`);
    });
  }
  await limiter.drained();
  for (const [reason, count] of skipReasons) console.log(`Skipped ${count}: ${reason}`);
  if (runs.length === 0) console.log('No test file matches');
  console.log(`${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`);
  return totals.failed > 0 || runs.length === 0 ? 1 : 0;
}

function topLevelResults(tap: string): Result[] {
  const results: Result[] = [];
  new Parser().on('assert', (result: Result) => results.push(result)).end(tap);
  return results;
}
