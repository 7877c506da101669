import { unescape } from 'node:querystring';
import { authorityOf, endpointOf } from '../values/hosts.js';
import { type Header, isOneLine } from '../values/targets.js';
import { connectTcp, isLoopback } from './connect.js';
import type { PreparedRequest, Reply } from './http-message.js';
import type { Trust } from './tls.js';

interface HttpRequest {
  method: string;
  url: string;
  headers?: Record<string, string> | Header[] | undefined;
  /** HTTP/2 with no TLS. */
  h2c?: boolean | undefined;
  trust?: Trust;
  /** An https URL redirected here, so the headers must not leave this host unencrypted. */
  needsTls?: boolean;
  onConnect?: () => void;
}

/**
 * Sends one request on a connection of its own, with no proxy and no redirects. Resolves at the head of the reply.
 * The connection lives until `signal` is aborted.
 */
export async function sendRequest(options: HttpRequest, signal: AbortSignal): Promise<Reply> {
  const request = prepare(options);
  const { host, port } = endpointOf(request.url);
  const isSecure = request.url.protocol === 'https:';
  const plain = await connectTcp(host, port, signal);
  if (options.needsTls && !isSecure && !isLoopback(plain)) {
    throw new Error('a redirect to http:// would send the headers unencrypted: add #insecure to allow that');
  }
  const secure =
    isSecure && (await (await import('./tls.js')).secure(plain, host, options.trust ?? {}, ['http/1.1', 'h2']));
  options.onConnect?.();
  const isHttp2 = secure ? secure.alpnProtocol === 'h2' : options.h2c;
  const { exchange } = await (isHttp2 ? import('./http2.js') : import('./http1.js'));
  return exchange(secure || plain, request, signal);
}

/**
 * A user's header replaces the default of that name. An empty value removes the default, as it does for the kubelet.
 */
function prepare({ method, url: address, headers = [] }: HttpRequest): PreparedRequest {
  const url = new URL(address);
  const given = Array.isArray(headers) ? headers : Object.entries(headers);
  const unsafe = given.find(([, value]) => !isOneLine(value));
  if (unsafe) throw new Error(`the value of ${unsafe[0]} is not one line of text`);

  const defaults = new Map([
    ['user-agent', 'epitaph'],
    ['accept', '*/*'],
  ]);
  const all = given.filter(([name, value]) => value !== '' || !defaults.has(name.toLowerCase()));
  if (url.username || url.password) {
    const login = `${unescape(url.username)}:${unescape(url.password)}`;
    defaults.set('authorization', `Basic ${Buffer.from(login).toString('base64')}`);
  }
  for (const [name] of given) defaults.delete(name.toLowerCase());
  const host = all.find(isHost)?.[1] || authorityOf(url);
  return { method, url, host, headers: [...defaults, ...all.filter((header) => !isHost(header))] };
}

export function isHost([name]: Header): boolean {
  return name.toLowerCase() === 'host';
}
