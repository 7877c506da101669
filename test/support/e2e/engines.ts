// What the end-to-end tests may use. Docker is whichever `docker` finds; a cluster is used only when it is named.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { execa, execaSync } from 'execa';
import { root } from '../../../tools/build/paths.js';

export const executable = join(root, 'dist/epitaph');
export const example = (path: string): string => join(root, 'examples', path);

/** The kubectl context to test in. */
export const kubeContext = process.env.E2E_KUBE_CONTEXT ?? '';
/** A command that reads `docker save` on stdin and puts the images into that cluster. */
export const kubeLoad = process.env.E2E_KUBE_LOAD ?? '';

const PATIENCE_MS = 150_000;

/** Rejects if the command fails or hangs. */
export const run = execa({ timeout: PATIENCE_MS });
export const attempt = run({ reject: false, all: true });

/** Why the Docker tests cannot run here, if they cannot. */
export function whyNoDocker(): string | undefined {
  if (!existsSync(executable)) return 'dist/epitaph was not built: that takes Linux and a C compiler';
  if (!succeeds('docker', 'version')) return 'no Docker engine answers `docker version`';
  const plugin = ['compose', 'buildx'].find((name) => !succeeds('docker', name, 'version'));
  return plugin && `docker ${plugin} is not installed`;
}

export function whyNoCluster(): string | undefined {
  if (!kubeContext) return 'no cluster was named: set E2E_KUBE_CONTEXT to a kubectl context';
  const noDocker = whyNoDocker();
  return noDocker && `its images are built with Docker, and ${noDocker}`;
}

/** Resolves with the first truthy result. It asks gently, since each question starts a CLI. */
export async function eventually<Result>(
  what: string,
  ask: () => Promise<Result | undefined | false>,
): Promise<Result> {
  const deadline = performance.now() + PATIENCE_MS;
  while (performance.now() < deadline) {
    const result = await ask();
    if (result) return result;
    await pause(500);
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** The part of a test that the fixtures use. */
export interface Scope {
  teardown(undo: () => unknown): unknown;
}

export function uniqueName(): string {
  return `epitaph-e2e-${crypto.randomUUID().slice(0, 8)}`;
}

function succeeds(file: string, ...args: string[]): boolean {
  return !execaSync(file, args, { reject: false, timeout: 30_000 }).failed;
}
