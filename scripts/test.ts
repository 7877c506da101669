// npm test [-- PART-OF-A-PATH...]. Every test that starts epitaph is run against each form that was built.
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { dist } from './build/paths.js';
import { findTests, runTests, type TestRun } from './run-tests.js';

const TIMEOUT_SECONDS = 600;

const hasExecutable = existsSync(join(dist, 'epitaph'));
if (!hasExecutable) console.log('dist/epitaph was not built here, so only the npm form is tested');

/** These wrap a bare command, for which the init starts no supervisor until it must. They are run with one too. */
const BOTH_PATHS = /^test\/process\/(descendants|inheritance|leftovers|signals|start-failure|terminal)\./;
/** These need the init, or are slow and test nothing in which the forms differ. */
const EXECUTABLE_ONLY =
  /^test\/(init\/|chaos\/|released\/|up\/replacement|inject\/(images|large)|probes\/(postgres|mysql|redis|memory)|faults\/memory|lifecycle\/health-memory|process\/(images|transparency)|cli\/notify-examples)/;
/** Only the npm form takes LD_PRELOAD. */
const NPM_ONLY = /^test\/faults\/clock/;
/** These wait out real timeouts, so they begin first. */
const LONG_WAITS = /\/(heartbeat|birth|replacement)\./;

function runsOf(file: string): TestRun[] {
  if (file.startsWith('test/unit/')) return [{ file }];
  if (!hasExecutable || NPM_ONLY.test(file)) return [{ file, form: 'npm' }];
  const others = EXECUTABLE_ONLY.test(file)
    ? []
    : BOTH_PATHS.test(file)
      ? (['supervised', 'npm'] as const)
      : (['npm'] as const);
  return (['executable', ...others] as const).map((form) => ({ file, form }));
}

const runs = findTests('test', process.argv.slice(2))
  .filter((file) => !/^test\/(e2e|packaging|mutations|platforms)\//.test(file))
  .sort((a, b) => Number(LONG_WAITS.test(b)) - Number(LONG_WAITS.test(a)))
  .flatMap(runsOf);
// Most tests wait more than they compute.
process.exitCode = await runTests(runs, Math.min(availableParallelism() + 3, 8), TIMEOUT_SECONDS);
