import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import type { Environment } from '../../config/environment.js';
import { withDeadline } from '../../io/deadline.js';
import { interruption } from '../../io/interruption.js';
import { errorCause, errorCode } from '../../log/errors.js';
import { askProgram } from '../ask-program.js';
import { readJson } from '../json.js';
import { DOCKER_HUB, registryOf } from './reference.js';

/** What `docker login` files Docker Hub under. */
const HUB_KEY = 'https://index.docker.io/v1/';
/** The second is the name of the file in a mounted pull Secret. */
const CONFIG_FILES = ['config.json', '.dockerconfigjson'];
const HELPER_TIMEOUT_MS = 20_000;
const MAX_HELPER_LENGTH = 1024 * 1024;

const text = v.nullish(v.string(), '');
const Auth = v.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text });
const DockerConfig = v.object({
  auths: v.nullish(v.record(v.string(), Auth), {}),
  credHelpers: v.nullish(v.record(v.string(), v.string()), {}),
  credsStore: text,
});
const HelperAnswer = v.object({ Username: text, Secret: text });

export type Credentials =
  /** `encoded` is USER:PASSWORD in base 64. */
  | { type: 'password'; encoded: string; from: string }
  /** A refresh token is traded for an access token, which is sent as it is. */
  | { type: 'refresh-token' | 'access-token'; token: string; from: string }
  /** A public image needs none, so `problem` is told only if the registry then refuses. */
  | { type: 'none'; problem?: string };

/** Asks the registry's own helper, else the general one, and then looks in the file itself. */
export async function findCredentials(registry: string, env: Environment, signal: AbortSignal): Promise<Credentials> {
  const found = await readDockerConfig(env);
  if (!found) return { type: 'none' };
  const { path, config } = found;
  const [key, auth] = entryFor(registry, config.auths) ?? [];
  const helper = entryFor(registry, config.credHelpers)?.[1] ?? config.credsStore;
  const server = registry === DOCKER_HUB ? HUB_KEY : (key ?? registry);
  const fromHelper: Credentials = helper ? await askHelper(helper, server, env, signal) : { type: 'none' };
  return fromHelper.type === 'none' && auth ? (fromFile(auth, path) ?? fromHelper) : fromHelper;
}

export async function readDockerConfig(
  env: Environment,
): Promise<{ path: string; config: v.InferOutput<typeof DockerConfig> } | undefined> {
  const directory = env.DOCKER_CONFIG || (env.HOME && join(env.HOME, '.docker'));
  if (!directory) return undefined;
  for (const path of CONFIG_FILES.map((name) => join(directory, name))) {
    const bytes = await readFile(path).catch((error: unknown) => {
      if (errorCode(error) === 'ENOENT') return undefined;
      const fix = errorCode(error) === 'ENOTDIR' ? 'DOCKER_CONFIG must name a directory' : 'let this user read it';
      throw new Error(`cannot read ${path} (${errorCause(error)}): ${fix}`);
    });
    if (bytes?.toString().trim()) return { path, config: readJson(path, DockerConfig, bytes) };
  }
  return undefined;
}

/** A key may be a URL: `https://ghcr.io/v2/` stands for `ghcr.io`. */
function entryFor<Item>(registry: string, items: Record<string, Item>): [key: string, item: Item] | undefined {
  const entries = Object.entries(items);
  return (
    entries.find(([key]) => key === (registry === DOCKER_HUB ? HUB_KEY : registry)) ??
    entries.find(([key]) => registryOf(key.replace(/^https?:\/\/|\/.*/g, '')) === registry)
  );
}

function fromFile(auth: v.InferOutput<typeof Auth>, from: string): Credentials | undefined {
  if (auth.registrytoken) return { type: 'access-token', token: auth.registrytoken, from };
  if (auth.identitytoken) return { type: 'refresh-token', token: auth.identitytoken, from };
  // `echo USER:PASSWORD | base64` wraps long lines, and takes in the line end.
  if (auth.auth)
    return password(
      Buffer.from(auth.auth, 'base64')
        .toString()
        .replace(/\r?\n$/, ''),
      from,
    );
  return auth.username ? password(`${auth.username}:${auth.password}`, from) : undefined;
}

function password(pair: string, from: string): Credentials {
  return { type: 'password', encoded: Buffer.from(pair).toString('base64'), from };
}

/** What a helper prints is never shown, since it may hold the secret. */
async function askHelper(helper: string, server: string, env: Environment, signal: AbortSignal): Promise<Credentials> {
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
