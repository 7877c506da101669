// npm run test:mutations. Takes rules out of the source one at a time, and checks that the simulation notices each.
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 1200;

const runs = findTests('test/system/mutations', process.argv.slice(2)).map((file) => ({ file }));
process.exitCode = await runTests(runs, 2, TIMEOUT_SECONDS);
