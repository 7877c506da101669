// Reads manifests and blobs by the OCI distribution protocol, and logs in when a registry demands it.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import * as v from 'valibot';
import type { Environment } from '../../values/basic.js';
import { readJson } from '../json.js';
import { MANIFEST_TYPES } from './formats.js';
import { type Credentials, Keyring, SECRET_CACHE_BYTES, SECRET_TTL_MS } from './logins.js';
import { DIGEST, DOCKER_HUB, type Endpoint } from './reference.js';
import { SharedCache } from './shared-cache.js';
import {
  isPlainHttp,
  MAX_REDIRECTS,
  referredUrl,
  type RegistryAnswer,
  type RegistryRequest,
  Transport,
  Unreachable,
} from './transport.js';

const MAX_REPOSITORIES = 256;
const ANONYMOUS: Credentials = { type: 'none' };

interface Content {
  digest: string;
  bytes: Buffer;
}

export class RegistryClient {
  readonly #transport: Transport;
  readonly #keyring: Keyring;
  /** The `Authorization` headers that we have obtained, by server, scope and credentials. */
  readonly #grants = new SharedCache<{ authorization: string | undefined }>(SECRET_CACHE_BYTES);
  /** The `Authorization` header that was last accepted, by server and repository. */
  readonly #accepted = new LRUCache<string, string>({ max: MAX_REPOSITORIES, ttl: SECRET_TTL_MS });
  /** The http:// origin of each server on this machine that turned out not to speak TLS, by its https:// origin. */
  readonly #plainOrigins = new Map<string, string>();

  constructor(env: Environment) {
    this.#transport = new Transport(env);
    this.#keyring = new Keyring(env);
  }

  /**
   * `name` is a tag or a digest. The content is checked against that digest, or else against the one that the server
   * claims.
   */
  async read(endpoint: Endpoint, kind: 'manifests' | 'blobs', name: string, signal: AbortSignal): Promise<Content> {
    const answer = await this.#get(endpoint, kind, name, signal);
    const { host } = answer.url;
    if (answer.status === 404) {
      const fix = DIGEST.test(name) ? `nothing with the digest ${name}` : 'no such image: check its name and tag';
      throw new Error(`${host} has ${fix}`);
    }
    if (answer.status === 429) throw new Error(`${host} limits requests (429): log in, or use --registry-mirror`);
    if (answer.status !== 200) throw new Error(`${host} answered ${answer.status}`);

    const expected = [name, answer.header('docker-content-digest') ?? ''].find((text) => DIGEST.test(text));
    const algorithm = expected?.split(':')[0] ?? 'sha256';
    const digest = `${algorithm}:${createHash(algorithm).update(answer.body).digest('hex')}`;
    // The digest of a signed manifest does not cover its signature. `parseManifest` refuses that format with a clearer
    // message.
    const isSigned = !DIGEST.test(name) && answer.header('content-type')?.includes('prettyjws');
    if (expected && digest !== expected && !isSigned) {
      throw new Error(`what ${host} sent does not match its digest ${expected}, so it was damaged or changed`);
    }
    return { digest, bytes: answer.body };
  }

  async #get(endpoint: Endpoint, kind: string, name: string, signal: AbortSignal): Promise<RegistryAnswer> {
    const { registry, repository, mirrorOf } = endpoint;
    // A mirror may serve several registries, and `ns` tells it which one we mean.
    const path = `/v2/${repository}/${kind}/${name}${mirrorOf ? `?ns=${encodeURIComponent(mirrorOf)}` : ''}`;
    const accept = kind === 'manifests' ? MANIFEST_TYPES.join(', ') : '*/*';
    const send = async (authorization: string | undefined): Promise<RegistryAnswer> => {
      const answer = await this.#withHttpFallback(endpoint, (origin) =>
        this.#transport.send({ url: new URL(path, origin), accept, authorization }, signal),
      );
      return this.#continueAnonymously(endpoint, answer, accept, signal);
    };
    // A host that we were redirected to must not be able to ask for the registry's credentials.
    const isRefusal = ({ status, url }: RegistryAnswer): boolean =>
      (status === 401 || status === 403) && url.origin === this.#originOf(endpoint);

    const key = `${endpoint.url.origin}/${repository}`;
    const lastAccepted = this.#accepted.get(key);
    const first = await send(lastAccepted);
    if (!isRefusal(first)) return first;

    const logins = await this.#keyring.find(endpoint, signal);
    let notFound: RegistryAnswer | undefined;
    for (const login of logins) {
      const authorization = await this.#grant(first, pullScope(repository), login, signal, lastAccepted);
      if (!authorization) continue;
      const answer = await send(authorization);
      // Some registries answer 404 to a login that may not see the image.
      if (answer.status === 404) notFound = answer;
      else if (isRefusal(answer)) this.#grants.forget(grantKey(first, pullScope(repository), login));
      else {
        this.#accepted.set(key, authorization);
        return answer;
      }
    }
    return notFound ?? denied(registry, logins[0]);
  }

  /** A redirect may lead to a host that wants its own token. The user did not choose that host, so it gets no login. */
  async #continueAnonymously(
    endpoint: Endpoint,
    first: RegistryAnswer,
    accept: string,
    signal: AbortSignal,
  ): Promise<RegistryAnswer> {
    const asked = new Set<string>();
    let answer = first;
    while (answer.status === 401 && answer.url.origin !== this.#originOf(endpoint)) {
      const { url } = answer;
      if (asked.size === MAX_REDIRECTS)
        throw new Error(`${endpoint.registry} redirects more than ${MAX_REDIRECTS} times`);
      const scope = scopeAfterRedirect(answer, endpoint.repository);
      const key = grantKey(answer, scope, ANONYMOUS);
      const authorization = !asked.has(key) && (await this.#grant(answer, scope, ANONYMOUS, signal));
      if (!authorization) {
        this.#grants.forget(key);
        const fix = `check the image's name, or use its name at ${url.host} and run docker login for that`;
        throw new Error(`${endpoint.registry} redirects to ${url.host}, which wants a login: ${fix}`);
      }
      asked.add(key);
      answer = await this.#transport.send({ url, referrer: answer, accept, authorization }, signal);
    }
    return answer;
  }

  /**
   * Gets an `Authorization` header. `stale` has just been refused, so it is dropped unless another caller has replaced
   * it.
   */
  async #grant(
    refusal: RegistryAnswer,
    scope: string,
    login: Credentials,
    signal: AbortSignal,
    stale?: string,
  ): Promise<string | undefined> {
    const key = grantKey(refusal, scope, login);
    const known = this.#grants.peek(key)?.authorization;
    if (!known || known === stale) this.#grants.forget(key);
    const { authorization } = await this.#grants.get(key, SECRET_TTL_MS, signal, async (shared) => ({
      authorization: await authorize(refusal, scope, login, this.#transport, shared),
    }));
    return authorization;
  }

  #originOf({ url, mayBePlain }: Endpoint): string {
    return (mayBePlain && this.#plainOrigins.get(url.origin)) || url.origin;
  }

  async #withHttpFallback(
    endpoint: Endpoint,
    send: (origin: string) => Promise<RegistryAnswer>,
  ): Promise<RegistryAnswer> {
    const { url, mayBePlain } = endpoint;
    const origin = this.#originOf(endpoint);
    try {
      return await send(origin);
    } catch (error) {
      if (!mayBePlain || origin !== url.origin || !(error instanceof Unreachable)) throw error;
      if (!isPlainHttp(error.fault) && !(url.port === '' && error.fault === 'ECONNREFUSED')) throw error;
      this.#plainOrigins.set(url.origin, `http://${url.host}`);
      return send(this.#originOf(endpoint));
    }
  }
}

function grantKey({ url }: RegistryAnswer, scope: string, login: Credentials): string {
  return JSON.stringify([url.origin, scope, login]);
}

function denied(registry: string, credentials: Credentials): never {
  const fix = `check the image's name, or run docker login${registry === DOCKER_HUB ? '' : ` ${registry}`}`;
  if (credentials.type !== 'none') throw new Error(`${registry} refused the login from ${credentials.from}: ${fix}`);
  throw new Error(`${registry} wants a login${credentials.problem ? `, and ${credentials.problem}` : `: ${fix}`}`);
}

/** Matches one part of a WWW-Authenticate header: a scheme, or NAME=VALUE. */
const CHALLENGE_PART = /([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

const token = v.nullish(v.pipe(v.string(), v.regex(/^[!-~]*$/)), '');
const TokenAnswer = v.object({ token, access_token: token });

function pullScope(repository: string): string {
  return `repository:${repository}:pull`;
}

/** After a redirect, the new registry may keep the image under another name, which its challenge or its URL gives. */
function scopeAfterRedirect(refusal: RegistryAnswer, repository: string): string {
  const proposed = /^repository:(\S+):[^\s:]+$/.exec(bearerOf(refusal)?.get('scope') ?? '')?.[1];
  const inPath = /^\/v2\/(.+)\/(?:manifests|blobs)\/[^/]+$/.exec(refusal.url.pathname)?.[1];
  return pullScope(proposed ?? inPath ?? repository);
}

/** Returns the `Authorization` header that answers a 401, or undefined if these credentials do not earn one. */
async function authorize(
  refusal: RegistryAnswer,
  scope: string,
  credentials: Credentials,
  transport: Transport,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (credentials.type === 'access-token') return `Bearer ${credentials.token}`;
  const basic = credentials.type === 'password' ? `Basic ${credentials.encoded}` : undefined;
  const bearer = bearerOf(refusal);
  const [realm, service] = [bearer?.get('realm'), bearer?.get('service')];
  if (!realm) return basic;

  const url = referredUrl(refusal.url, realm);
  // Whatever scope the registry proposes, we ask for no more than to read one repository.
  const fields = { ...(service && { service }), scope };
  let request: RegistryRequest = { url, authorization: basic };
  if (credentials.type === 'refresh-token') {
    const grant = { grant_type: 'refresh_token', refresh_token: credentials.token, client_id: 'epitaph' };
    request = { url, form: new URLSearchParams({ ...fields, ...grant }) };
  } else for (const [name, value] of Object.entries(fields)) url.searchParams.set(name, value);

  const { status, body } = await transport.send({ ...request, referrer: refusal }, signal);
  if ([400, 401, 403, 404].includes(status)) return undefined;
  if (status !== 200) throw new Error(`${url.host} answered ${status} when asked for a token: try again later`);
  const answer = readJson(`the answer of ${url.host}`, TokenAnswer, body);
  if (!answer.token && !answer.access_token) throw new Error(`the answer of ${url.host} has no token`);
  return `Bearer ${answer.token || answer.access_token}`;
}

function bearerOf(refusal: RegistryAnswer): Map<string, string> | undefined {
  return parseChallenges(refusal.header('www-authenticate') ?? '').get('bearer');
}

/** Returns the parameters of each challenge, by scheme. Schemes and parameter names are in lower case. */
function parseChallenges(header: string): Map<string, Map<string, string>> {
  const challenges = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  for (const [, name = '', inQuotes, bare] of header.matchAll(CHALLENGE_PART)) {
    const value = inQuotes?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) challenges.set(name.toLowerCase(), (parameters = new Map<string, string>()));
    else parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}
