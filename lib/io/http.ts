import type { IncomingMessage } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { ConnectionOptions, SecureContext } from 'node:tls';
import { connectTcp } from './connect.js';

export interface HttpRequest {
  method: 'GET' | 'POST';
  url: string;
  headers?: Record<string, string> | undefined;
  /** The authority that must have signed the server's certificate. Without one, any certificate will do. */
  ca?: Buffer;
  onConnect?: () => void;
}

/**
 * One request on a connection of its own, with no proxy and no redirects. Resolves at the head of the response.
 * The connection lives until `signal` is aborted.
 */
export async function sendRequest(options: HttpRequest, signal: AbortSignal): Promise<IncomingMessage> {
  const { request } = await import('node:http');
  const url = new URL(options.url);
  const connection = await open(url, options.ca, signal);
  options.onConnect?.();
  return new Promise((resolve, reject) => {
    request({
      createConnection: () => connection,
      method: options.method,
      path: url.pathname + url.search,
      auth: url.username || url.password ? `${unescape(url.username)}:${unescape(url.password)}` : undefined,
      headers: { host: url.host, 'user-agent': 'epitaph', accept: '*/*', ...options.headers },
    })
      .on('response', (response) => resolve(response.on('error', reject)))
      .on('error', reject)
      .on('close', () => reject(new Error('closed without an answer')))
      .end();
  });
}

export async function requestStatus(options: HttpRequest, signal: AbortSignal): Promise<number> {
  return (await sendRequest(options, signal)).statusCode ?? 0;
}

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

let trustingContext: SecureContext | undefined;

async function open(url: URL, ca: Buffer | undefined, signal: AbortSignal): Promise<Socket> {
  const host = url.hostname.replace(/^\[|\]$/g, '');
  if (url.protocol === 'http:') return connectTcp(host, Number(url.port || 80), signal);

  const tls = await import('node:tls');
  const trust: ConnectionOptions = ca
    ? { ca, rejectUnauthorized: true }
    : // An empty list of authorities spares the time and memory of loading Node's own.
      { secureContext: (trustingContext ??= tls.createSecureContext({ ca: [] })), rejectUnauthorized: false };
  const socket = await connectTcp(host, Number(url.port || 443), signal);
  return new Promise((resolve, reject) => {
    const secure = tls.connect({ socket, host, ...(isIP(host) ? {} : { servername: host }), ...trust });
    secure.on('secureConnect', () => resolve(secure)).on('error', reject);
    secure.on('close', () => reject(new Error('closed during the TLS handshake')));
  });
}
