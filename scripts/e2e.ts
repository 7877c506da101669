// Runs the examples on real engines. Arguments choose test files by part of their name; --images only makes the images.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { kubeContext, whyNoCluster, whyNoDocker } from '../test/e2e/fixtures/engines.js';
import { buildImages, IMAGES, loadImages, tagOf, whyNoImages } from '../test/e2e/fixtures/images.js';
import { root } from './build/paths.js';

const args = process.argv.slice(2);
process.exitCode = await (args.includes('--images') ? makeImages() : runTests(args));

async function runTests(patterns: string[]): Promise<number> {
  const files = readdirSync(join(root, 'test/e2e')).filter(
    (file) => file.endsWith('.test.ts') && (patterns.length === 0 || patterns.some((part) => file.includes(part))),
  );
  if (files.length === 0) return complain(`no file in test/e2e/ is named like ${patterns.join(' or ')}`);

  const totals = { passed: 0, failed: 0, skipped: 0 };
  const skipReasons = new Set<string>();
  for (const file of files) {
    console.log(file);
    const { failed, all } = await execa({ cwd: root, reject: false, all: true })`node --import tsx test/e2e/${file}`;
    // The unindented lines of TAP are the file's own tests.
    const results = [...all.matchAll(/^(ok|not ok) \d+ - (.*?)(?: # SKIP (.*)| # time=.*)?$/gm)];
    for (const [, status, name, skipReason] of results) {
      const result = skipReason ? 'skipped' : status === 'ok' ? 'passed' : 'failed';
      totals[result]++;
      if (skipReason) skipReasons.add(skipReason);
      console.log(`  ${result.padEnd(7)} ${name}`);
    }
    if (failed) console.log(all);
    if (failed && !results.some(([, status]) => status === 'not ok')) totals.failed++;
  }
  for (const reason of skipReasons) console.log(`Skipped because ${reason}`);
  console.log(`${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`);
  return totals.failed > 0 ? 1 : 0;
}

async function makeImages(): Promise<number> {
  const obstacle = whyNoDocker() ?? whyNoImages();
  if (obstacle) return complain(`no images were made: ${obstacle}`);
  const possible = IMAGES.filter((image) => !whyNoImages(image));
  await (whyNoCluster() ? buildImages(...possible) : loadImages(...possible));
  for (const image of IMAGES) {
    const made = kubeContext ? `made, for ${kubeContext} too` : 'made';
    console.log(`${tagOf(image)}: ${possible.includes(image) ? made : `left out, as ${whyNoImages(image)}`}`);
  }
  return 0;
}

function complain(message: string): number {
  console.error(message);
  return 1;
}
