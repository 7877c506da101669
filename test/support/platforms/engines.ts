// The scripts in $ENGINES, each of which runs a command on another platform with a folder of ours at /work.
import { chmodSync, copyFileSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { root } from '../../../tools/build/paths.js';

const engines = resolve(root, process.env.ENGINES ?? '../shared/engines');

export interface EngineResult {
  exitCode?: number | undefined;
  stdout: string;
  stderr: string;
}

/** Why this script cannot be tried here, if it cannot. */
export function whyNoEngine(script: string): string | undefined {
  if (!existsSync(join(engines, script))) return `there is no ${script}: set ENGINES to a folder that has it`;
  return process.getuid?.() === 0 ? undefined : `${script} takes root`;
}

export function runEngine(script: string, args: readonly string[]): Promise<EngineResult> {
  return execa(join(engines, script), args, { reject: false, stdin: 'ignore' });
}

/** A folder that any user may read, with a copy of each file under the name given. It is removed afterwards. */
export async function withFolder<Result>(
  files: Record<string, string>,
  use: (folder: string) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'epitaph-platform-'));
  try {
    chmodSync(folder, 0o755);
    for (const [name, path] of Object.entries(files)) {
      copyFileSync(path, join(folder, name));
      chmodSync(join(folder, name), 0o755);
    }
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
