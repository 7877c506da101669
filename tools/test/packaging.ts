// npm run test:packaging. One file at a time, since each runs builds of its own.
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 1200;

const runs = findTests('test/system/packaging', process.argv.slice(2)).map((file) => ({ file }));
process.exitCode = await runTests(runs, 1, TIMEOUT_SECONDS);
