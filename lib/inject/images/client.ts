import { createHash } from 'node:crypto';
import type { Environment } from '../../config/environment.js';
import { authorize } from './authorization.js';
import { type Credentials, findCredentials } from './credentials.js';
import type { Endpoint } from './endpoints.js';
import { MANIFEST_TYPES } from './formats.js';
import { DIGEST, DOCKER_HUB } from './reference.js';
import { SharedCache } from './shared-cache.js';
import { type Answer, isPlainHttp, Transport, Unreachable } from './transport.js';

/** A token lasts at least a minute, and a rotated Docker config is noticed in this time. */
const SECRET_TTL_MS = 45_000;
const SECRET_CACHE_BYTES = 1024 * 1024;

export interface Content {
  digest: string;
  bytes: Buffer;
}

/** Reads manifests and blobs by the OCI distribution protocol, and logs in when it is asked to. */
export class RegistryClient {
  readonly #transport: Transport;
  readonly #credentials = new SharedCache<Credentials>(SECRET_CACHE_BYTES);
  /** By server and repository. */
  readonly #grants = new SharedCache<{ authorization: string }>(SECRET_CACHE_BYTES);
  /** Server on this machine -> where it speaks plain HTTP. */
  readonly #plainOrigins = new Map<string, string>();

  constructor(private readonly env: Environment) {
    this.#transport = new Transport(env);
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
    const send = (authorization: string | undefined): Promise<Answer> =>
      this.#overEitherScheme(endpoint, (origin) =>
        this.#transport.send({ url: new URL(path, origin), accept, authorization }, signal),
      );
    // A host that we were redirected to must not be able to ask for the registry's credentials.
    const isRefusal = ({ status, url }: Answer): boolean =>
      (status === 401 || status === 403) && url.origin === this.#originOf(endpoint);

    const key = `${endpoint.url.origin}/${repository}`;
    const grant = this.#grants.peek(key);
    const first = await send(grant?.authorization);
    if (!isRefusal(first)) return first;

    // Another caller may have got a newer one meanwhile.
    if (this.#grants.peek(key) === grant) this.#grants.forget(key);
    const credentials = await this.#credentials.get(registry, SECRET_TTL_MS, signal, (shared) =>
      findCredentials(registry, this.env, shared),
    );
    const { authorization } = await this.#grants.get(key, SECRET_TTL_MS, signal, async (shared) => {
      const header = await authorize(first, repository, credentials, this.#transport, shared);
      return { authorization: header ?? denied(registry, credentials) };
    });
    const second = await send(authorization);
    return isRefusal(second) ? denied(registry, credentials) : second;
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

function denied(registry: string, credentials: Credentials): never {
  const fix = `check the image's name, or run docker login${registry === DOCKER_HUB ? '' : ` ${registry}`}`;
  if (credentials.type !== 'none') throw new Error(`${registry} refused the login from ${credentials.from}: ${fix}`);
  throw new Error(`${registry} wants a login${credentials.problem ? `, and ${credentials.problem}` : `: ${fix}`}`);
}
