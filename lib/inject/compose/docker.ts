import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { interruption } from '../../io/interruption.js';
import { UsageError } from '../../log/errors.js';
import { printable, redactUrls } from '../../log/text.js';
import { askProgram } from '../ask-program.js';

const TIMEOUT_MS = 60_000;
const LONGEST_ERROR = 500;

const OLDEST_COMPOSE = { major: 2, minor: 26 };
/** From this version of its API on, which came with Docker 26, the engine can mount one file out of a volume. */
const SUBPATH_API = 45;

export interface Engine {
  /** Podman keeps its init at another path, and refuses a mount there. */
  isPodman: boolean;
  hasSubpaths: boolean;
}

export type Answer = { ok: true; output: string } | { ok: false; error: string };

/** Runs the user's `docker`. Throws a `UsageError` if there is none. */
export async function docker(
  args: readonly string[],
  env: Environment,
  input = '',
  abort = interruption.signal,
): Promise<Answer> {
  // It passes a TERM on to its compose plugin.
  const result = await withDeadline(TIMEOUT_MS, abort, (signal) =>
    askProgram('docker', args, { env, input, signal, killSignal: 'SIGTERM', stderr: 'pipe' }),
  );
  if (!result.ok) {
    return { ok: false, error: result.timedOut ? `docker did not answer within ${TIMEOUT_MS / 1000}s` : result.error };
  }
  const { failed, code, stdout, stderr } = result.value;
  if (code === 'ENOENT') {
    throw new UsageError(
      'a compose file needs Docker and its compose plugin, and docker is not on the PATH: install it',
    );
  }
  if (!failed) return { ok: true, output: stdout };
  const lines = stderr.split('\n').filter((line) => line.trim() !== '' && !/level=warning|^WARN/.test(line));
  const error = lines.map((line) => line.trim()).join(' ') || `docker failed${code ? ` (${code})` : ''}`;
  return { ok: false, error: printable(redactUrls(error).slice(0, LONGEST_ERROR)) };
}

/** Throws a `UsageError` if compose is missing or too old. A build that names no version is taken for a new one. */
export async function checkCompose(env: Environment): Promise<void> {
  const answer = await docker(['compose', 'version', '--short'], env);
  const [version, major, minor] = /(\d+)\.(\d+)\S*/.exec(answer.ok ? answer.output : '') ?? [];
  const fix = `install Docker Compose ${OLDEST_COMPOSE.major}.${OLDEST_COMPOSE.minor} or later`;
  if (!answer.ok) throw new UsageError(`\`docker compose\` does not work here (${answer.error}): ${fix}`);
  if ((Number(major) - OLDEST_COMPOSE.major || Number(minor) - OLDEST_COMPOSE.minor) < 0)
    throw new UsageError(`Docker Compose ${version} is too old: ${fix}`);
}

/** An engine that does not answer is taken for an old Docker. On any other, the override then fails at its first step. */
export async function askEngine(env: Environment): Promise<Engine> {
  const answer = await docker(['version', '--format={{json .Server}}'], env);
  const text = answer.ok ? answer.output : '';
  const [, minor] = /"ApiVersion":"1\.(\d+)"/.exec(text) ?? [];
  return { isPodman: /podman/i.test(text), hasSubpaths: Number(minor) >= SUBPATH_API };
}
