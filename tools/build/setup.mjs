// Installs the locked dependencies if they are missing or out of date, so that every npm script works on a fresh clone.
// It runs before there are any, and so uses none.
import { spawnSync } from 'node:child_process';
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const packagesIn = (lockFile) => JSON.parse(readFileSync(join(root, lockFile), 'utf8')).packages;

function isInstalled() {
  // A link leads to dependencies that somebody else looks after, and `npm ci` would empty them.
  if (lstatSync(join(root, 'node_modules'), { throwIfNoEntry: false })?.isSymbolicLink()) return true;
  if (!existsSync(join(root, 'node_modules/.package-lock.json'))) return false;
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, { optional, version }]) =>
      optional || !path.startsWith('node_modules/') || (path in installed && installed[path].version === version),
  );
}

if (!isInstalled()) {
  console.error('installing dependencies with npm ci');
  // The command that called us may have been `npm install --global` or `npm pack --dry-run`, and npm passes that on.
  const settings = ['--include=dev', '--include=optional', '--global=false', '--dry-run=false'];
  const { status } = spawnSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund', ...settings], {
    cwd: root,
    stdio: ['ignore', 2, 2],
  });
  process.exitCode = status ?? 1;
}
