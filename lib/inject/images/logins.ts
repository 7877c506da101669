// Finds the logins for a registry: in DOCKER_AUTH_CONFIG, from a credential helper, or in Docker's config file.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { interruption } from '../../io/signals.js';
import { withDeadline } from '../../io/time.js';
import { errorCause, errorCode, errorMessage } from '../../log/errors.js';
import type { Environment } from '../../values/basic.js';
import { askProgram } from '../ask-program.js';
import { readJson } from '../json.js';
import { DOCKER_HUB, type Endpoint, registryOf } from './reference.js';
import { SharedCache } from './shared-cache.js';

/**
 * How long tokens and helpers' answers are cached. A token is valid for at least a minute, and a new login is soon
 * noticed.
 */
export const SECRET_TTL_MS = 45_000;
export const SECRET_CACHE_BYTES = 1024 * 1024;

export type Credentials =
  /** `encoded` is USER:PASSWORD in base 64. */
  | { type: 'password'; encoded: string; from: string }
  /** A refresh token is traded for an access token. An access token is sent as it is. */
  | { type: 'refresh-token' | 'access-token'; token: string; from: string }
  /** A public image needs no login, so `problem` is reported only if the registry refuses the request. */
  | { type: 'none'; problem?: string };

function password(pair: string, from: string): Credentials {
  return { type: 'password', encoded: Buffer.from(pair).toString('base64'), from };
}

type Choices = [Credentials, ...Credentials[]];

/** Chooses the source of a login by Docker's rules, and the entries within that source by the kubelet's rules. */
export class Keyring {
  /** A helper may be slow or ask for a passphrase, so the repositories of one registry share its answer. */
  readonly #answers = new SharedCache<Credentials>(SECRET_CACHE_BYTES);

  constructor(private readonly env: Environment) {}

  /** Returns the logins in the order in which to try them. They all come from one source. */
  async find({ registry, repository }: Endpoint, signal: AbortSignal): Promise<Choices> {
    const { inVariable, inFile, credHelpers, credsStore } = await readDockerConfig(this.env);
    const among = (logins: Logins): Choices | undefined => {
      const [first, ...more] = entriesFor(registry, repository, logins)
        .map(([, login]) => login)
        .filter(({ type }) => type !== 'none');
      return first && [first, ...more];
    };
    const fromVariable = among(inVariable);
    if (fromVariable) return fromVariable;

    const helper = entryForRegistry(registry, credHelpers)?.[1] ?? credsStore;
    // A helper knows a login by the key that `docker login` left in the file.
    const server = (registry !== DOCKER_HUB && entryForRegistry(registry, inFile)?.[0]) || dockerLoginKey(registry);
    const fromHelper: Credentials = helper ? await this.#ask(helper, server, signal) : { type: 'none' };
    return fromHelper.type === 'none' ? (among(inFile) ?? [fromHelper]) : [fromHelper];
  }

  #ask(helper: string, server: string, signal: AbortSignal): Promise<Credentials> {
    return this.#answers.get(`${helper} ${server}`, SECRET_TTL_MS, signal, (shared) =>
      askHelper(helper, server, this.env, shared),
    );
  }
}

/** Docker writes config.json, and Kubernetes mounts a pull Secret as .dockerconfigjson. */
const CONFIG_FILES = ['config.json', '.dockerconfigjson'];

const text = v.nullish(v.string(), '');
const Auth = v.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text });
const auths = v.nullish(v.record(v.string(), Auth), {});
const VariableJson = v.object({ auths });
const FileJson = v.object({ auths, credHelpers: v.nullish(v.record(v.string(), v.string()), {}), credsStore: text });

/** The entries of `auths`, under their keys as they were written. */
type Logins = Record<string, Credentials>;

interface DockerConfig {
  /** The logins in `DOCKER_AUTH_CONFIG`. */
  inVariable: Logins;
  inFile: Logins;
  credHelpers: Record<string, string>;
  credsStore: string;
}

export async function readDockerConfig(env: Environment): Promise<DockerConfig> {
  const inVariable = readVariable(env.DOCKER_AUTH_CONFIG?.trim() || '{}');
  const directory = env.DOCKER_CONFIG || (env.HOME && join(env.HOME, '.docker'));
  for (const path of directory ? CONFIG_FILES.map((name) => join(directory, name)) : []) {
    const bytes = await readFile(path).catch((error: unknown) => {
      if (errorCode(error) === 'ENOENT') return undefined;
      const fix = errorCode(error) === 'ENOTDIR' ? 'DOCKER_CONFIG must name a directory' : 'let this user read it';
      throw new Error(`cannot read ${path} (${errorCause(error)}): ${fix}`);
    });
    if (!bytes?.toString().trim()) continue;
    const { auths, ...helpers } = readJson(path, FileJson, bytes);
    return { inVariable, inFile: loginsOf(auths, path), ...helpers };
  }
  return { inVariable, inFile: {}, credHelpers: {}, credsStore: '' };
}

function readVariable(json: string): Logins {
  const name = 'DOCKER_AUTH_CONFIG';
  try {
    return loginsOf(readJson(name, VariableJson, Buffer.from(json)).auths, name);
  } catch (error) {
    const fix = 'write {"auths":{"REGISTRY":{"auth":"BASE64"}}}, or unset it';
    throw new Error(`${errorMessage(error)}: ${fix}`, { cause: error });
  }
}

function loginsOf(entries: v.InferOutput<typeof auths>, from: string): Logins {
  return Object.fromEntries(Object.entries(entries).map(([key, auth]) => [key, credentialsOf(auth, from)]));
}

function credentialsOf(auth: v.InferOutput<typeof Auth>, from: string): Credentials {
  if (auth.registrytoken) return { type: 'access-token', token: auth.registrytoken, from };
  if (auth.identitytoken) return { type: 'refresh-token', token: auth.identitytoken, from };
  if (auth.auth) {
    // `echo USER:PASSWORD | base64` wraps long lines, and encodes the final newline too.
    const pair = Buffer.from(auth.auth, 'base64').toString();
    return password(pair.replace(/\r?\n$/, ''), from);
  }
  return auth.username ? password(`${auth.username}:${auth.password}`, from) : { type: 'none' };
}

/** `docker login` stores the login for Docker Hub under this key. */
const HUB_KEY = 'https://index.docker.io/v1/';
/** A key may be a URL: `https://ghcr.io/v2/team` stands for `ghcr.io/team`. */
const LOGIN_KEY = /^(?:https?:\/\/)?([^/]*)(?:\/v[12](?=\/|$))?\/?(.*)$/s;

type Entry<Item> = [key: string, item: Item];

/** The key that `docker login` writes. */
function dockerLoginKey(registry: string): string {
  return registry === DOCKER_HUB ? HUB_KEY : registry;
}

/**
 * Returns the entries that cover a repository. The descending sort puts a host name before a `*`, and a longer path
 * first.
 */
function entriesFor<Item>(registry: string, repository: string, items: Record<string, Item>): Entry<Item>[] {
  const isFromDockerLogin = (key: string): number => Number(key === dockerLoginKey(registry));
  return Object.entries(items)
    .map((entry) => ({ entry, ...scopeOf(entry[0]) }))
    .filter(({ host, path }) => covers(host, registry) && repository.startsWith(path))
    .sort(
      (a, b) =>
        compare(b.host, a.host) ||
        compare(b.path, a.path) ||
        isFromDockerLogin(b.entry[0]) - isFromDockerLogin(a.entry[0]),
    )
    .map(({ entry }) => entry);
}

/** Only Docker has credential helpers, and it matches neither paths nor wildcards in their keys. */
function entryForRegistry<Item>(registry: string, items: Record<string, Item>): Entry<Item> | undefined {
  return entriesFor(registry, '', items).find(([key]) => !key.includes('*'));
}

function scopeOf(key: string): { host: string; path: string } {
  const [, host = '', path = ''] = LOGIN_KEY.exec(key) ?? [];
  return { host: registryOf(host) ?? host.toLowerCase(), path };
}

/** A `*` matches within one label of the host name, and never matches the port. */
function covers(host: string, registry: string): boolean {
  if (/:.*\*/.test(host)) return false;
  return new RegExp(`^${host.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '[^.:]*')}$`).test(registry);
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

const HELPER_TIMEOUT_MS = 20_000;
const MAX_HELPER_LENGTH = 1024 * 1024;

const HelperAnswer = v.object({ Username: text, Secret: text });

/** No message shows the helper's output, since it may hold the secret. */
async function askHelper(helper: string, server: string, env: Environment, signal: AbortSignal): Promise<Credentials> {
  const from = `docker-credential-${helper}`;
  const failed = (problem: string): Credentials => ({ type: 'none', problem: `${from} ${problem}` });
  if (!/^[\w.-]+$/.test(helper)) return failed('is not the name of a program');
  const cancellation = AbortSignal.any([signal, interruption.signal]);
  const result = await withDeadline(HELPER_TIMEOUT_MS, cancellation, (deadline) =>
    askProgram(from, ['get'], {
      env,
      input: server,
      signal: deadline,
      killSignal: 'SIGKILL',
      maxLength: MAX_HELPER_LENGTH,
      stderr: 'ignore',
    }),
  );
  cancellation.throwIfAborted();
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
