// npm run test:platforms [-- PLATFORM... | all]. Each platform is a file of test/system/platforms.
import { basename } from 'node:path';
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 1500;

const nameOf = (file: string): string => basename(file, '.test.ts');
const files = findTests('test/system/platforms', []);
const asked = process.argv.slice(2);
const unknown = asked.find((name) => name !== 'all' && !files.some((file) => nameOf(file) === name));
const isChosen = (file: string): boolean =>
  asked.length === 0 ? !file.includes('/more/') : asked.includes('all') || asked.includes(nameOf(file));

if (unknown === undefined) {
  const runs = files.filter(isChosen).map((file) => ({ file }));
  // Two platforms of one engine would both try to install it, so only an emulated processor runs beside the others.
  const lanes = [runs.filter(({ file }) => file.includes('arm64')), runs.filter(({ file }) => !file.includes('arm64'))];
  const codes = await Promise.all(
    lanes.filter((lane) => lane.length > 0).map((lane) => runTests(lane, 1, TIMEOUT_SECONDS)),
  );
  process.exitCode = Math.max(...codes);
} else {
  console.error(`there is no platform ${JSON.stringify(unknown)}: choose all, or from ${files.map(nameOf).join(' ')}`);
  process.exitCode = 2;
}
