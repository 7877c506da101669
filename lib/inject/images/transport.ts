// HTTP to registries, with limits on size and time, redirects, retries, proxies and certificate authorities.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { Agent, type Dispatcher, EnvHttpProxyAgent } from 'undici';
import { SYSTEM_BUNDLES } from '../../io/authorities.js';
import { pause } from '../../io/time.js';
import { errorCause } from '../../log/errors.js';
import { formatDuration } from '../../log/text.js';
import type { Environment } from '../../values/basic.js';
import { isLoopback } from './reference.js';
import { likelyZones, literalZone, lookupWithin, OtherZone, type Zone } from './zones.js';

/** The OCI asks clients to accept manifests up to this size. */
const MAX_ANSWER_BYTES = 4 * 1024 * 1024;
const IDLE_TIMEOUT_MS = 10_000;
const CONNECTIONS_PER_HOST = 8;
export const MAX_REDIRECTS = 5;
const MAX_RETRIES = 3;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 20_000;
const REDIRECTS = [301, 302, 303, 307, 308];
const RETRIED_STATUSES = [429, 502, 503, 504];
/** A server may close an idle connection just as we use it again. */
const DROPPED_CONNECTION = ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'];

export interface RegistryRequest {
  url: URL;
  /** The answer that referred us to `url`. It is absent if the user named `url`. */
  referrer?: RegistryAnswer;
  accept?: string;
  authorization?: string | undefined;
  /** If this is set, the request is a POST. */
  form?: URLSearchParams;
}

export interface RegistryAnswer {
  /** The URL that answered, after any redirects. */
  url: URL;
  /** The zone of the address that we connected to. */
  zone: Zone;
  status: number;
  header(name: string): string | undefined;
  body: Buffer;
}

/** The request got no HTTP answer. */
export class Unreachable extends Error {
  constructor(
    { host }: URL,
    readonly fault: string,
    cause: unknown,
  ) {
    super(explainFault(host, fault), { cause });
  }
}

/** Sends requests. Its errors name hosts and never URLs, because the query of a URL may hold a signature. */
export class Transport {
  readonly #dispatchers = new Map<string, Dispatcher>();

  constructor(private readonly env: Environment) {}

  /** Follows redirects. Credentials go only to the origin of `request.url`. */
  async send(request: RegistryRequest, signal: AbortSignal): Promise<RegistryAnswer> {
    let hop = request;
    for (let redirects = 0; ; redirects++) {
      const answer = await this.#sendWithRetries(hop, signal);
      const location = answer.header('location');
      if (!REDIRECTS.includes(answer.status) || location === undefined) return answer;
      if (redirects === MAX_REDIRECTS)
        throw new Error(`${request.url.host} redirects more than ${MAX_REDIRECTS} times`);
      const url = referredUrl(hop.url, location);
      hop = { ...(url.origin === hop.url.origin ? hop : { accept: hop.accept }), url, referrer: answer };
    }
  }

  async #sendWithRetries(request: RegistryRequest, signal: AbortSignal): Promise<RegistryAnswer> {
    for (let retries = 0; ; retries++) {
      const isLast = retries === MAX_RETRIES;
      const answer = await this.#sendIfAllowed(request, signal).catch((error: unknown) => {
        if (retries === 0 && error instanceof Unreachable && DROPPED_CONNECTION.includes(error.fault)) return undefined;
        throw error;
      });
      if (!answer) continue;
      if (isLast || !RETRIED_STATUSES.includes(answer.status)) return answer;
      const wait = retryAfterMs(answer) ?? FIRST_RETRY_MS * 2 ** retries;
      if (wait > LONGEST_RETRY_MS) {
        const fix = answer.status === 429 ? 'log in, use --registry-mirror, or try again then' : 'try again then';
        throw new Error(
          `${request.url.host} answered ${answer.status} and asks to wait ${formatDuration(wait)}: ${fix}`,
        );
      }
      await pause(wait, signal);
    }
  }

  /**
   * A host name is first tried in the zone `elsewhere`. If it resolves only to another zone, that zone is checked and
   * tried.
   */
  async #sendIfAllowed(request: RegistryRequest, signal: AbortSignal): Promise<RegistryAnswer> {
    const { url, referrer } = request;
    const allowed = (zone: Zone): Zone => {
      if (!referrer || zone === 'elsewhere' || zone === referrer.zone) return zone;
      throw new Error(`${referrer.url.host} points to ${url.host}, on ${zone}: ask its owner to correct that`);
    };
    const known = isLoopback(url) ? 'this machine' : literalZone(url);
    if (known) return this.#sendOnce(request, allowed(known), signal);

    const isNewName = referrer && referrer.url.hostname !== url.hostname;
    if (isNewName && proxySettings(this.env).httpsProxy) (await likelyZones(url, signal)).forEach(allowed);
    try {
      return await this.#sendOnce(request, 'elsewhere', signal);
    } catch (error) {
      if (!(error instanceof Unreachable && error.cause instanceof OtherZone)) throw error;
      return this.#sendOnce(request, allowed(error.cause.zone), signal);
    }
  }

  async #sendOnce(
    { url, accept, authorization, form }: RegistryRequest,
    zone: Zone,
    signal: AbortSignal,
  ): Promise<RegistryAnswer> {
    signal.throwIfAborted();
    const dispatcher = this.#dispatcherFor(url, zone);
    try {
      const { statusCode, headers, body } = await dispatcher.request({
        origin: url.origin,
        path: url.pathname + url.search,
        method: form ? 'POST' : 'GET',
        headers: {
          'user-agent': 'epitaph',
          accept: accept ?? '*/*',
          authorization,
          'content-type': form && 'application/x-www-form-urlencoded',
        },
        body: form?.toString(),
        signal,
      });
      const header = (name: string): string | undefined => headers[name]?.toString();
      return { url, zone, status: statusCode, header, body: Buffer.from(await body.arrayBuffer()) };
    } catch (error) {
      const fault = /^Proxy response \(\d+\)/.exec((error as Error).message)?.[0] ?? errorCause(error);
      throw new Unreachable(url, fault, error);
    }
  }

  /**
   * Each dispatcher connects within one zone. It is made on first use, because loading the certificate authorities is
   * slow.
   */
  #dispatcherFor(url: URL, zone: Zone): Dispatcher {
    const isSecure = url.protocol === 'https:';
    const key = `${isSecure} ${zone}`;
    const known = this.#dispatchers.get(key);
    if (known) return known;

    const { env } = this;
    const tls = isSecure && { secureContext: trustedAuthorities(env), rejectUnauthorized: true };
    const connect = { ...tls, timeout: IDLE_TIMEOUT_MS };
    const options = {
      connect: { ...connect, lookup: lookupWithin(zone) },
      connections: CONNECTIONS_PER_HOST,
      headersTimeout: IDLE_TIMEOUT_MS,
      bodyTimeout: IDLE_TIMEOUT_MS,
      maxResponseSize: MAX_ANSWER_BYTES,
    };
    // The user names the proxy, so it may be in any zone.
    const dispatcher =
      zone === 'elsewhere'
        ? new EnvHttpProxyAgent({ ...options, ...proxySettings(env), requestTls: connect, proxyTls: connect })
        : new Agent(options);
    this.#dispatchers.set(key, dispatcher);
    return dispatcher;
  }
}

/** Parses the URL of a redirect or of a token server. */
export function referredUrl(server: URL, text: string): URL {
  const url = URL.canParse(text, server.href) ? new URL(text, server) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error(`${server.host} points to something that is not a URL`);
  if (url.protocol === 'http:' && !isLoopback(url)) {
    throw new Error(`${server.host} points to http://${url.host}, and plain HTTP is for this machine only`);
  }
  return url;
}

/** Sets every field, or undici would fall back on the supervisor's own environment. */
function proxySettings(env: Environment): EnvHttpProxyAgent.Options {
  const proxy = (env.HTTPS_PROXY || env.https_proxy || '').trim();
  const httpsProxy = proxy === '' || proxy.includes('://') ? proxy : `http://${proxy}`;
  if (httpsProxy !== '' && !(/^https?:/i.test(httpsProxy) && URL.canParse(httpsProxy))) {
    throw new Error('HTTPS_PROXY is not the URL of a proxy: write http://HOST:PORT');
  }
  return { httpProxy: '', httpsProxy, noProxy: env.NO_PROXY || env.no_proxy || '' };
}

/** The header holds seconds or a date. */
function retryAfterMs(answer: RegistryAnswer): number | undefined {
  const text = answer.header('retry-after') ?? '';
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

export function isPlainHttp(fault: string): boolean {
  return /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG|^EPROTO$/.test(fault);
}

function explainFault(host: string, fault: string): string {
  if (fault === 'UND_ERR_RES_EXCEEDED_MAX_SIZE') return `${host} sent an answer of more than 4 MiB`;
  if (/^UND_ERR_\w+_TIMEOUT$/.test(fault)) return `${host} was silent for ${formatDuration(IDLE_TIMEOUT_MS)}`;
  if (isPlainHttp(fault)) return `${host} does not speak TLS, and plain HTTP is for this machine only`;
  if (fault === 'ERR_TLS_CERT_ALTNAME_INVALID') return `the certificate of ${host} is for another name`;
  if (fault === 'CERT_HAS_EXPIRED') return `the certificate of ${host} has expired`;
  if (/CERT|UNABLE_TO_VERIFY/.test(fault)) {
    return `the certificate of ${host} is not trusted (${fault}): name the file of its authority in SSL_CERT_FILE`;
  }
  return `cannot reach ${host} (${fault}): check the name, the network and HTTPS_PROXY`;
}

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** Trusts the public authorities that come with Node, those of the system, and those that the environment names. */
function trustedAuthorities(env: Environment): SecureContext {
  const ca = new Set([
    ...rootCertificates,
    ...certificatesOf('the system', SYSTEM_BUNDLES.find(existsSync), readCertificateFile),
    ...certificatesOf('SSL_CERT_FILE', env.SSL_CERT_FILE, readCertificateFile),
    ...(env.SSL_CERT_DIR ?? '')
      .split(':')
      .flatMap((path) => certificatesOf('SSL_CERT_DIR', path, readCertificateDirectory)),
  ]);
  // Trusting an intermediate authority is enough, as it is for Docker and kubectl.
  const options = { ca: [...ca], allowPartialTrustChain: true };
  return createSecureContext(options);
}

function certificatesOf(owner: string, path: string | undefined, read: (path: string) => string[]): string[] {
  try {
    return path ? read(path) : [];
  } catch (error) {
    throw new Error(`cannot read the certificates of ${owner} in ${path} (${errorCause(error)})`, { cause: error });
  }
}

function readCertificateFile(path: string): string[] {
  return readFileSync(path, 'latin1').match(CERTIFICATE) ?? [];
}

function readCertificateDirectory(directory: string): string[] {
  return readdirSync(directory)
    .filter((name) => /\.(pem|crt|cer|\d+)$/.test(name))
    .map((name) => join(directory, name))
    .filter(existsSync)
    .flatMap(readCertificateFile);
}
