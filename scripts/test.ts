// npm test [-- PART-OF-A-PATH...]. Every test that starts epitaph is run against each form that was built.
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { dist } from './build/paths.js';
import { findTests, runTests, type TestRun } from './run-tests.js';

const TIMEOUT_SECONDS = 600;

const hasExecutable = existsSync(join(dist, 'epitaph'));
if (!hasExecutable) console.log('dist/epitaph was not built here, so only the npm form is tested');
const forms = hasExecutable ? (['executable', 'npm'] as const) : (['npm'] as const);

const runs = findTests('test', process.argv.slice(2))
  .filter((file) => !/^test\/(e2e|packaging|compat|mutations|platforms)\//.test(file))
  .flatMap((file): TestRun[] => (file.startsWith('test/unit/') ? [{ file }] : forms.map((form) => ({ file, form }))));
// Most tests wait more than they compute.
process.exitCode = await runTests(runs, Math.min(availableParallelism() + 1, 8), TIMEOUT_SECONDS);
