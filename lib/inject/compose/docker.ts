import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { interruption } from '../../io/interruption.js';
import { UsageError } from '../../log/errors.js';
import { printable, redactUrls } from '../../log/text.js';
import { askProgram } from '../ask-program.js';

const TIMEOUT_MS = 60_000;
const LONGEST_ERROR = 500;

export type Answer = { ok: true; output: string } | { ok: false; error: string };

/** Runs the user's `docker`. Throws a `UsageError` if there is none. */
export async function docker(args: readonly string[], env: Environment, input = ''): Promise<Answer> {
  // It passes a TERM on to its compose plugin.
  const result = await withDeadline(TIMEOUT_MS, interruption.signal, (signal) =>
    askProgram('docker', args, { env, input, signal, killSignal: 'SIGTERM', stderr: 'pipe' }),
  );
  if (!result.ok) {
    return { ok: false, error: result.timedOut ? `docker did not answer within ${TIMEOUT_MS / 1000}s` : result.error };
  }
  const { failed, code, stdout, stderr } = result.value;
  if (code === 'ENOENT') {
    throw new UsageError(
      'a compose file is read by `docker compose config`, and docker is not on the PATH: install it',
    );
  }
  if (!failed) return { ok: true, output: stdout };
  const lines = stderr.split('\n').filter((line) => line.trim() !== '' && !/level=warning|^WARN/.test(line));
  const error = lines.map((line) => line.trim()).join(' ') || `docker failed${code ? ` (${code})` : ''}`;
  return { ok: false, error: printable(redactUrls(error).slice(0, LONGEST_ERROR)) };
}
