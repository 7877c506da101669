// npm run test:soak. These take long: they repeat one thing many times or on large input, to find leaks and rare races.
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 1200;

const files = ['test/system/soak', 'test/system/chaos'].flatMap((folder) => findTests(folder, process.argv.slice(2)));
process.exitCode = await runTests(
  files.map((file) => ({ file })),
  4,
  TIMEOUT_SECONDS,
);
