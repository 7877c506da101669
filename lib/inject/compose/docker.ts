import { execa } from 'execa';
import type { Environment } from '../../config/environment.js';
import { interruption } from '../../io/interruption.js';
import { UsageError } from '../../log/errors.js';
import { printable, redactUrls } from '../../log/text.js';

const TIMEOUT_MS = 60_000;
const LONGEST_ERROR = 500;

export type Answer = { ok: true; output: string } | { ok: false; error: string };

/** Runs the user's `docker`. Throws a `UsageError` if there is none. */
export async function docker(args: readonly string[], env: Environment, input = ''): Promise<Answer> {
  const { failed, code, timedOut, stdout, stderr } = await execa('docker', args, {
    env,
    input,
    extendEnv: false,
    cleanup: false,
    reject: false,
    timeout: TIMEOUT_MS,
    cancelSignal: interruption.signal,
  });
  if (code === 'ENOENT') {
    throw new UsageError(
      'a compose file is read by `docker compose config`, and docker is not on the PATH: install it',
    );
  }
  if (!failed) return { ok: true, output: stdout };
  if (timedOut) return { ok: false, error: `docker did not answer within ${TIMEOUT_MS / 1000}s` };
  const lines = stderr.split('\n').filter((line) => line.trim() !== '' && !/level=warning|^WARN/.test(line));
  const error = lines.map((line) => line.trim()).join(' ') || `docker failed${code ? ` (${code})` : ''}`;
  return { ok: false, error: printable(redactUrls(error).slice(0, LONGEST_ERROR)) };
}
