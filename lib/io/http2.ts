import { type ClientHttp2Stream, connect, type IncomingHttpHeaders, type OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import { errorCode } from '../log/errors.js';
import type { PreparedRequest, Reply } from './http-message.js';

/** These are about an HTTP/1 connection, and HTTP/2 forbids them. */
const CONNECTION_HEADERS = ['connection', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade'];

interface Http2Reply extends Reply {
  /** The headers, and the trailers too once the body has been read. */
  fields: IncomingHttpHeaders;
}

/** The session lives until `signal` is aborted. */
export function exchange(
  socket: Socket,
  request: PreparedRequest,
  signal: AbortSignal,
  body?: Buffer,
): Promise<Http2Reply> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const fail = (error: unknown): void =>
      reject(errorCode(error) === 'ERR_HTTP2_ERROR' ? new Error('not an HTTP/2 reply') : (error as Error));
    const session = connect(request.url.origin, { createConnection: () => socket, settings: { enablePush: false } });
    session.on('error', fail);
    signal.addEventListener('abort', () => session.destroy());

    const stream: ClientHttp2Stream = session.request(headersOf(request), { endStream: !body });
    stream.on('error', fail).on('close', () => reject(new Error('closed without an answer')));
    stream.on('response', (headers) => {
      const fields = { ...headers };
      stream.on('trailers', (trailers: IncomingHttpHeaders) => Object.assign(fields, trailers));
      resolve({ status: headers[':status'] ?? 0, location: headers.location, body: stream, fields });
    });
    if (body) stream.end(body);
  });
}

function headersOf({ method, url, host, headers }: PreparedRequest): OutgoingHttpHeaders {
  const fields = new Map<string, string[]>();
  for (const [given, value] of headers) {
    const name = given.toLowerCase();
    // Node writes each character of a header as one byte.
    const bytes = Buffer.from(value).toString('latin1');
    if (!CONNECTION_HEADERS.includes(name)) fields.set(name, [...(fields.get(name) ?? []), bytes]);
  }
  return { ':method': method, ':path': url.pathname + url.search, ':authority': host, ...Object.fromEntries(fields) };
}
