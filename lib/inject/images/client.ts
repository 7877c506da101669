import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Environment } from '../../config/environment.js';
import { authorize, pullScope, scopeAfterRedirect } from './authorization.js';
import { type Credentials, SECRET_CACHE_BYTES, SECRET_TTL_MS } from './credentials.js';
import type { Endpoint } from './endpoints.js';
import { MANIFEST_TYPES } from './formats.js';
import { Keyring } from './keyring.js';
import { DIGEST, DOCKER_HUB } from './reference.js';
import { SharedCache } from './shared-cache.js';
import { type Answer, isPlainHttp, MAX_REDIRECTS, Transport, Unreachable } from './transport.js';

const MAX_REPOSITORIES = 256;
const GUEST: Credentials = { type: 'none' };

export interface Content {
  digest: string;
  bytes: Buffer;
}

/** Reads manifests and blobs by the OCI distribution protocol, and logs in when it is asked to. */
export class RegistryClient {
  readonly #transport: Transport;
  readonly #keyring: Keyring;
  /** By server, scope and credentials. */
  readonly #grants = new SharedCache<{ authorization: string | undefined }>(SECRET_CACHE_BYTES);
  /** Server and repository -> the `Authorization` header that it last took. */
  readonly #accepted = new LRUCache<string, string>({ max: MAX_REPOSITORIES, ttl: SECRET_TTL_MS });
  /** Server on this machine -> where it speaks plain HTTP. */
  readonly #plainOrigins = new Map<string, string>();

  constructor(env: Environment) {
    this.#transport = new Transport(env);
    this.#keyring = new Keyring(env);
  }

  /** `name` is a tag or a digest. What is returned has been checked against the digest that was asked for or claimed. */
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
    // The digest of a signed manifest leaves its signature out. That format is refused later, by its name.
    const isSigned = !DIGEST.test(name) && answer.header('content-type')?.includes('prettyjws');
    if (expected && digest !== expected && !isSigned) {
      throw new Error(`what ${host} sent does not match its digest ${expected}, so it was damaged or changed`);
    }
    return { digest, bytes: answer.body };
  }

  async #get(endpoint: Endpoint, kind: string, name: string, signal: AbortSignal): Promise<Answer> {
    const { registry, repository, mirrorOf } = endpoint;
    // `ns` tells a mirror of several registries which one is meant.
    const path = `/v2/${repository}/${kind}/${name}${mirrorOf ? `?ns=${encodeURIComponent(mirrorOf)}` : ''}`;
    const accept = kind === 'manifests' ? MANIFEST_TYPES.join(', ') : '*/*';
    const send = async (authorization: string | undefined): Promise<Answer> => {
      const answer = await this.#overEitherScheme(endpoint, (origin) =>
        this.#transport.send({ url: new URL(path, origin), accept, authorization }, signal),
      );
      return this.#continueAsGuest(endpoint, answer, accept, signal);
    };
    // A host that we were redirected to must not be able to ask for the registry's credentials.
    const isRefusal = ({ status, url }: Answer): boolean =>
      (status === 401 || status === 403) && url.origin === this.#originOf(endpoint);

    const key = `${endpoint.url.origin}/${repository}`;
    const usual = this.#accepted.get(key);
    const first = await send(usual);
    if (!isRefusal(first)) return first;

    const logins = await this.#keyring.find(endpoint, signal);
    let missing: Answer | undefined;
    for (const login of logins) {
      const authorization = await this.#grant(first, pullScope(repository), login, signal, usual);
      if (!authorization) continue;
      const answer = await send(authorization);
      // Some registries answer 404 to a login that may not see the image.
      if (answer.status === 404) missing = answer;
      else if (isRefusal(answer)) this.#grants.forget(grantKey(first, pullScope(repository), login));
      else {
        this.#accepted.set(key, authorization);
        return answer;
      }
    }
    return missing ?? denied(registry, logins[0]);
  }

  /** A host that a redirect leads to may want a token of its own. The user did not choose that host, so it gets no login. */
  async #continueAsGuest(endpoint: Endpoint, first: Answer, accept: string, signal: AbortSignal): Promise<Answer> {
    const asked = new Set<string>();
    let answer = first;
    while (answer.status === 401 && answer.url.origin !== this.#originOf(endpoint)) {
      const { url } = answer;
      if (asked.size === MAX_REDIRECTS)
        throw new Error(`${endpoint.registry} redirects more than ${MAX_REDIRECTS} times`);
      const scope = scopeAfterRedirect(answer, endpoint.repository);
      const key = grantKey(answer, scope, GUEST);
      const authorization = !asked.has(key) && (await this.#grant(answer, scope, GUEST, signal));
      if (!authorization) {
        this.#grants.forget(key);
        const fix = `check the image's name, or use its name at ${url.host} and run docker login for that`;
        throw new Error(`${endpoint.registry} redirects to ${url.host}, which wants a login: ${fix}`);
      }
      asked.add(key);
      answer = await this.#transport.send({ url, namedBy: answer, accept, authorization }, signal);
    }
    return answer;
  }

  /** `stale` has just been refused. Another caller may have got a newer one meanwhile, which is kept. */
  async #grant(
    refusal: Answer,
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

  async #overEitherScheme(endpoint: Endpoint, send: (origin: string) => Promise<Answer>): Promise<Answer> {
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

function grantKey({ url }: Answer, scope: string, login: Credentials): string {
  return JSON.stringify([url.origin, scope, login]);
}

function denied(registry: string, credentials: Credentials): never {
  const fix = `check the image's name, or run docker login${registry === DOCKER_HUB ? '' : ` ${registry}`}`;
  if (credentials.type !== 'none') throw new Error(`${registry} refused the login from ${credentials.from}: ${fix}`);
  throw new Error(`${registry} wants a login${credentials.problem ? `, and ${credentials.problem}` : `: ${fix}`}`);
}
