// npm run test:sanitizers [-- PART-OF-A-PATH...]. Runs the init's tests against an init with ASan and UBSan.
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { readParts, wholeFile } from '../../lib/process/init/payload.js';
import { initArguments, writeExecutable } from '../build/executable.js';
import { cache, dist } from '../build/paths.js';
import { findToolchain, run } from '../build/toolchain.js';
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 600;
const INIT_TESTS = /^test\/(system\/init\/|process\/|up\/(replacement|output|lost|users|signals)\.)/;

const SANITIZER_FLAGS = [
  '-g',
  '-fsanitize=address,undefined',
  '-fno-sanitize-recover=all',
  // As shared libraries, gcc's two runtimes each have their own log, and UBSan ignores log_path.
  '-static-libasan',
  '-static-libubsan',
  // A kernel with much address randomisation can load a PIE into ASan's heap. Node has the usual fixed address.
  '-no-pie',
  '-Wl,-Ttext-segment=0x40000000',
  // The init's last function runs after Node's C library has taken over, where lazy binding would crash.
  '-Wl,-z,now',
];

/** The options are compiled in, since tests start the init with an environment of their own and check the child's. */
function optionsSource(reports: string): string {
  // The init frees nothing before it exits. ASan would otherwise set the child's limit on core files to 0.
  const options = JSON.stringify(`log_path=${join(reports, 'report')}:detect_leaks=0:disable_coredump=0`);
  return ['asan', 'ubsan']
    .map((tool) => `const char *__${tool}_default_options(void) { return ${options}; }\n`)
    .join('');
}

/** Makes a copy of dist/epitaph with a sanitized init, and tells the tests of it. */
async function buildSanitized(reports: string): Promise<void> {
  const directory = join(cache, 'sanitized');
  const [options, init, executable] = [
    join(directory, 'options.c'),
    join(directory, 'init'),
    join(directory, 'epitaph'),
  ];
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory);
  writeFileSync(options, optionsSource(reports));
  const flags = [...SANITIZER_FLAGS, options];
  run(findToolchain(process.arch).compiler, [...initArguments(), ...flags, '-o', init]);
  const otherParts = (await readParts(join(dist, 'epitaph'))).filter(({ name }) => name !== 'init');
  await writeExecutable([await wholeFile('init', init), ...otherParts], executable);
  process.env.TEST_EXECUTABLE = executable;
  process.env.TEST_SANITIZER_FLAGS = flags.join('\n');
}

// Some tests run the init as another user, who may not be able to reach the checkout.
const reports = mkdtempSync(join(tmpdir(), 'epitaph-sanitizers-'));
try {
  chmodSync(reports, 0o1777);
  await buildSanitized(reports);
  const files = findTests('test', process.argv.slice(2)).filter((file) => INIT_TESTS.test(file));
  process.exitCode = await runTests(
    files.map((file) => ({ file, form: 'executable' })),
    Math.min(availableParallelism() + 3, 8),
    TIMEOUT_SECONDS,
  );
  // A test may not notice that an init died, as when it had been about to exit anyway.
  const names = readdirSync(reports);
  for (const name of names) console.log(readFileSync(join(reports, name), 'utf8'));
  console.log(`${names.length} sanitizer reports`);
  if (names.length > 0) process.exitCode = 1;
} finally {
  rmSync(reports, { recursive: true, force: true });
}
