// This makes one call of grpc.health.v1.Health/Check. Its two messages have one field each, so it needs no gRPC library.
import { connectTcp } from '../io/connect.js';
import type { PreparedRequest } from '../io/http-message.js';
import { exchange } from '../io/http2.js';
import { hostAndPort, parseUrl } from '../values/hosts.js';
import type { ServerProbe } from './probe.js';

/** A byte that says whether the message is compressed, and four for its length. */
const PREFIX_BYTES = 5;
const LONGEST_REPLY = 64 * 1024;
const SERVICE_FIELD = 0x0a;
const STATUS_FIELD = 0x08;
const SERVING_STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];
const CALL_FAILURES = new Map([
  ['5', 'NOT_FOUND: the server knows no such service'],
  ['7', 'PERMISSION_DENIED'],
  ['12', 'UNIMPLEMENTED: the server has no health service'],
  ['14', 'UNAVAILABLE'],
  ['16', 'UNAUTHENTICATED'],
]);

export async function check(
  { host, port, path: service }: ServerProbe,
  _context: unknown,
  signal: AbortSignal,
): Promise<void> {
  const authority = hostAndPort(host.replace(/%.*/, ''), port);
  const request: PreparedRequest = {
    method: 'POST',
    url: new URL('/grpc.health.v1.Health/Check', parseUrl(`http://${authority}`)),
    host: authority,
    headers: Object.entries({ 'content-type': 'application/grpc', te: 'trailers', 'user-agent': 'epitaph' }),
  };
  const reply = await exchange(await connectTcp(host, port, signal), request, signal, encodeRequest(service));
  if (reply.status !== 200) throw new Error(`HTTP ${reply.status}`);

  let body = Buffer.alloc(0);
  for await (const piece of reply.body) {
    body = Buffer.concat([body, piece]);
    if (body.length > LONGEST_REPLY) throw new Error('the answer is too long');
  }
  const code = String(reply.fields['grpc-status']);
  if (!/^\d{1,2}$/.test(code)) throw new Error('not a gRPC reply');
  if (code !== '0') throw new Error(CALL_FAILURES.get(code) ?? `gRPC status ${code}`);
  const status = decodeStatus(body);
  if (status !== 'SERVING') throw new Error(status);
}

function encodeRequest(service: string): Buffer {
  const name = Buffer.from(service);
  const message = Buffer.from(name.length === 0 ? [] : [SERVICE_FIELD, ...varint(name.length), ...name]);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varint(value >>> 7)];
}

function decodeStatus(body: Buffer): string {
  if (body.length < PREFIX_BYTES || body[0] !== 0) throw new Error('not a gRPC reply');
  // A field at its default, which here is UNKNOWN, is left out.
  const [field, value = 0] = body.subarray(PREFIX_BYTES);
  return SERVING_STATUSES[field === STATUS_FIELD ? value : 0] ?? 'UNKNOWN';
}
