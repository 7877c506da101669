// deploy/webhook/chart, and the Helms that are installed.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { root } from '../pod.js';

export const CHART = join(root, 'deploy/webhook/chart');
export const ALERTS = join(CHART, 'alerts.yaml');

/** The program that is this major version of Helm, if there is one. */
export const findHelm = (major) =>
  [`helm${major}`, 'helm'].find((name) =>
    spawnSync(name, ['version', '--short'], { encoding: 'utf8' }).stdout?.startsWith(`v${major}.`),
  );
