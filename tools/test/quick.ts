// npm test [-- PART-OF-A-PATH...]. Every test that starts epitaph is run against each form that was built.
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { dist } from '../build/paths.js';
import { findTests, runTests, type TestRun } from './run-tests.js';

const TIMEOUT_SECONDS = 600;

const hasExecutable = existsSync(join(dist, 'epitaph'));
if (!hasExecutable) console.log('dist/epitaph was not built here, so only the npm package is tested');

const SLOW_SUITES = /^test\/system\/(e2e|packaging|mutations|platforms|soak|chaos)\//;
/** These wrap a bare command, for which the init starts no supervisor until it must. They are run with one too,
 * and with one that leaves. */
const BOTH_PATHS = /^test\/process\/(inheritance|signals|terminal)\./;
/** The npm package starts and signals processes by itself, and these test that. */
const NPM_PROCESSES =
  /^test\/(process\/(?!account|images|killed|transparency)|up\/(environment|examples|lost|outcome|output|signals|users)|cli\/(install|interrupt|options)|wrapper\/(stop|restart|user|uncaught-term|map-signal)\.|actions\/hooks|notify\/(undo|output)|probes\/exec|system\/faults\/stderr)/;
/** The npm package also runs on an older Node, so one file covers each part of Node that we use. */
const NPM_NODE =
  /^test\/(probes\/(addresses|certificates|grpc|http|resolver)\.|graveyard\/(tombstone|lost|watch)|actions\/on-change\.|status\/status|documents\/streams|inject\/(compose\/inject|webhook\/certificate))/;
/** Only the npm package takes LD_PRELOAD. */
const NPM_ONLY = /^test\/system\/faults\/clock/;
/** These wait out real timeouts, so they begin first. */
const LONG_WAITS = /\/(heartbeat|birth|replacement|watch|output)\./;

function runsOf(file: string): TestRun[] {
  if (!hasExecutable || NPM_ONLY.test(file)) return [{ file, form: 'npm' }];
  const runs: TestRun[] = [{ file, form: 'executable' }];
  if (BOTH_PATHS.test(file)) runs.push({ file, form: 'supervised' }, { file, form: 'departed' });
  if (NPM_PROCESSES.test(file) || NPM_NODE.test(file)) runs.push({ file, form: 'npm' });
  return runs;
}

const runs = findTests('test', process.argv.slice(2))
  .filter((file) => !SLOW_SUITES.test(file))
  .sort((a, b) => Number(LONG_WAITS.test(b)) - Number(LONG_WAITS.test(a)))
  .flatMap(runsOf);
// Most tests wait more than they compute.
process.exitCode = await runTests(runs, Math.min(availableParallelism() + 3, 8), TIMEOUT_SECONDS);
