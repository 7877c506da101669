// A lenient HTTP/1 client, since a health endpoint is often a few lines of printf. Node's own client refuses replies
// that the kubelet and curl take, even when told to be lenient: one with Content-Length twice, for example.
import type { Socket } from 'node:net';
import type { PreparedRequest, Reply } from './http-message.js';
import { Reader } from './reader.js';

/** The kubelet's limit on headers. */
const LONGEST_REPLY = 10 * 1024 * 1024;
const KEPT_HEADERS = ['location', 'content-length', 'transfer-encoding'];
const METHODS_WITH_BODY = ['POST', 'PUT', 'PATCH'];

export async function exchange(socket: Socket, { method, url, host, headers }: PreparedRequest): Promise<Reply> {
  const unlessGiven = (name: string, value: string): string[] =>
    headers.some(([other]) => other.toLowerCase() === name.toLowerCase()) ? [] : [`${name}: ${value}`];
  const lines = [
    `${method} ${url.pathname}${url.search} HTTP/1.1`,
    `Host: ${host}`,
    ...headers.map(([name, value]) => `${name}: ${value}`),
    ...unlessGiven('Connection', 'close'),
    ...(METHODS_WITH_BODY.includes(method) ? unlessGiven('Content-Length', '0') : []),
  ];
  socket.write(`${lines.join('\r\n')}\r\n\r\n`);

  const reader = new Reader(socket, LONGEST_REPLY);
  for (;;) {
    const status = await readStatus(reader);
    const fields = await readHeaders(reader);
    // 100 Continue and 103 Early Hints come before the reply itself.
    if (status < 200 && status !== 101) continue;
    const isEmpty = method === 'HEAD' || status === 204 || status === 304;
    return { status, location: fields.get('location'), body: isEmpty ? readUpTo(reader, 0) : readBody(reader, fields) };
  }
}

async function readStatus(reader: Reader): Promise<number> {
  let line = await reader.line();
  while (line === '') line = await reader.line();
  if (line === undefined) throw new Error('closed without an answer');
  const [, status] = /^HTTP\/\d(?:\.\d)?[ \t]+([1-9]\d\d)(?!\d)/i.exec(line) ?? [];
  if (status === undefined) throw new Error('not an HTTP reply');
  return Number(status);
}

async function readHeaders(reader: Reader): Promise<Map<string, string>> {
  const fields = new Map<string, string>();
  for (let line = await reader.line(); line; line = await reader.line()) {
    const [name = '', ...value] = line.split(':');
    if (KEPT_HEADERS.includes(name.toLowerCase())) fields.set(name.toLowerCase(), value.join(':').trim());
  }
  return fields;
}

async function* readBody(reader: Reader, fields: Map<string, string>): AsyncGenerator<Buffer, void> {
  if (!/chunked/i.test(fields.get('transfer-encoding') ?? '')) {
    const length = parseInt(fields.get('content-length') ?? '', 10);
    return yield* readUpTo(reader, length >= 0 ? length : Infinity);
  }
  for (;;) {
    const size = parseInt((await reader.line()) ?? '', 16);
    if (!(size > 0)) return;
    yield* readUpTo(reader, size);
    await reader.line();
  }
}

async function* readUpTo(reader: Reader, length: number): AsyncGenerator<Buffer, void> {
  for (let left = length; left > 0;) {
    const piece = await reader.some(left);
    if (piece.length === 0) return;
    left -= piece.length;
    yield piece;
  }
}
