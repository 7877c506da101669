// Builds the released version from this repository's history, for the compatibility suite and the benchmark.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa, execaSync } from 'execa';
import { cache, dist, root } from './build/paths.js';

export const RELEASED_COMMIT = '4651afa';

export interface Release {
  executable: string;
  /** The files of the released commit. */
  source: string;
}

const source = join(cache, `released-${RELEASED_COMMIT}-${process.arch}`);
const release: Release = { source, executable: join(source, 'dist/epitaph') };

/** Why the released version cannot be built here, if it cannot. */
export function whyNoRelease(): string | undefined {
  if (existsSync(release.executable)) return undefined;
  if (!existsSync(join(dist, 'epitaph'))) return 'this host does not build the executable';
  const git = (...args: string[]): string | undefined => {
    const { failed, stdout } = execaSync('git', args, { cwd: root, reject: false });
    return failed ? undefined : stdout;
  };
  if (git('cat-file', '-e', `${RELEASED_COMMIT}^{commit}`) !== undefined) return undefined;
  const isShallow = git('rev-parse', '--is-shallow-repository');
  if (isShallow === 'true') return `this shallow clone lacks commit ${RELEASED_COMMIT}: run git fetch --unshallow`;
  if (isShallow === undefined) return `this is no git clone, so it lacks commit ${RELEASED_COMMIT}`;
  // A whole history without the commit is a fault, which the build reports. A skip would hide it for good.
  return undefined;
}

/** Builds it once, by its own scripts and from its own lock file, so that no later dependency or Node gets in. */
export async function buildRelease(): Promise<Release> {
  if (existsSync(release.executable)) return release;
  console.error(`building commit ${RELEASED_COMMIT}, the released version`);
  mkdirSync(cache, { recursive: true });
  const work = mkdtempSync(`${source}.`);
  try {
    await execa({ cwd: root, buffer: { stdout: false } })`git archive ${RELEASED_COMMIT}`.pipe`tar -x -C ${work}`;
    await execa({ cwd: work, env: { npm_config_prefer_offline: 'true' } })`npm run --silent build`;
    if (!existsSync(join(work, 'dist/epitaph'))) throw new Error(`commit ${RELEASED_COMMIT} built no executable`);
    for (const leftover of ['node_modules', 'toolchain/node_modules', 'build']) {
      rmSync(join(work, leftover), { recursive: true, force: true });
    }
    // Another build may have finished first, and its file may be running.
    if (!existsSync(release.executable)) {
      rmSync(source, { recursive: true, force: true });
      renameSync(work, source);
    }
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
  return release;
}
