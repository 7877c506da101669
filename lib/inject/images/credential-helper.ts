import * as v from 'valibot';
import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { interruption } from '../../io/interruption.js';
import { askProgram } from '../ask-program.js';
import { type Credentials, password } from './credentials.js';

const HELPER_TIMEOUT_MS = 20_000;
const MAX_HELPER_LENGTH = 1024 * 1024;

const text = v.nullish(v.string(), '');
const HelperAnswer = v.object({ Username: text, Secret: text });

/** What a helper prints is never shown, since it may hold the secret. */
export async function askHelper(
  helper: string,
  server: string,
  env: Environment,
  signal: AbortSignal,
): Promise<Credentials> {
  const from = `docker-credential-${helper}`;
  const failed = (problem: string): Credentials => ({ type: 'none', problem: `${from} ${problem}` });
  if (!/^[\w.-]+$/.test(helper)) return failed('is not the name of a program');
  const unwanted = AbortSignal.any([signal, interruption.signal]);
  const result = await withDeadline(HELPER_TIMEOUT_MS, unwanted, (over) =>
    askProgram(from, ['get'], {
      env,
      input: server,
      signal: over,
      killSignal: 'SIGKILL',
      maxLength: MAX_HELPER_LENGTH,
      stderr: 'ignore',
    }),
  );
  unwanted.throwIfAborted();
  if (!result.ok && result.timedOut) return failed(`gave no answer in ${HELPER_TIMEOUT_MS / 1000}s`);
  if (!result.ok) return failed(`could not be run (${result.error})`);
  const reply = result.value;
  if (reply.code === 'ENOENT') return failed('is not on the PATH');
  if (reply.failed && reply.stdout.includes('credentials not found')) return { type: 'none' };
  if (reply.failed) return failed(`failed; to see why, run: echo ${server} | ${from} get`);
  const answer = v.safeParse(v.pipe(v.string(), v.parseJson(), HelperAnswer), reply.stdout);
  if (!answer.success) return failed('printed something other than credentials');
  const { Username, Secret } = answer.output;
  if (!Secret) return { type: 'none' };
  return Username === '<token>'
    ? { type: 'refresh-token', token: Secret, from }
    : password(`${Username}:${Secret}`, from);
}
