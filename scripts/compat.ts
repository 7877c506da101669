// npm run test:compat [-- PART-OF-A-PATH...]. Tests this tree against the released version.
import { availableParallelism } from 'node:os';
import { buildRelease, whyNoRelease } from './released.js';
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 600;

const obstacle = whyNoRelease();
if (obstacle) {
  console.log(`Skipped the compatibility suite: ${obstacle}`);
} else {
  await buildRelease();
  const runs = findTests('test/compat', process.argv.slice(2)).map((file) => ({ file }));
  process.exitCode = await runTests(runs, Math.min(availableParallelism() + 1, 8), TIMEOUT_SECONDS);
}
