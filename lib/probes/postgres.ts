import { once } from 'node:events';
import type { Socket } from 'node:net';
import { connectTcp } from '../io/connect.js';
import { Reader } from '../io/reader.js';
import type { Trust } from '../io/tls.js';
import type { ServerProbe } from './probe.js';

const PROTOCOL_3_0 = 0x30000;
const LONGEST_REPLY = 64 * 1024;
const TERMINATE = Buffer.from('X\0\0\0\x04');
const TLS_REQUEST = Buffer.from('0000000804d2162f', 'hex');
/** The classes of error: 08 is a pooler with no server, 53 is too many clients, and 57 is a start or a stop. */
const NOT_READY = /^(08|53|57)/;
/** PgBouncer gives every error this code, so only its text tells a refused login from a pooler that cannot serve. */
const POOLER_ERROR = '08P01';
const POOLER_NOT_READY = /^(server |pooler |pgbouncer cannot|the database system|\w+_timeout)|is disabled$/;

class TlsWanted extends Error {}

/**
 * TLS is used only where the server insists, or `ca-file` asks for it. Many servers merely offer it, with a certificate
 * that nobody has signed, and the probe has no password to protect.
 */
export async function check(probe: ServerProbe, context: Trust, signal: AbortSignal): Promise<void> {
  const { host, port, settings } = probe;
  if (settings.caFile === undefined) {
    try {
      return await logIn(await connectTcp(host, port, signal), probe);
    } catch (error) {
      if (!(error instanceof TlsWanted)) throw error;
    }
  }
  const plain = await connectTcp(host, port, signal);
  plain.write(TLS_REQUEST);
  await once(plain, 'readable', { signal });
  const answer = (plain.read() as Buffer | null)?.toString('latin1');
  if (answer !== 'S') throw new Error(answer ? 'the server does not offer TLS' : 'closed without an answer');
  const { secure } = await import('../io/tls.js');
  return logIn(await secure(plain, host, { ...context, ...settings }), probe);
}

/**
 * Begins a login. A server that is not taking queries says so before it looks at the user, so a request for a password
 * is a pass, and so is an unknown user or database.
 */
async function logIn(socket: Socket, { user, path }: ServerProbe): Promise<void> {
  socket.write(startupMessage({ user: user || 'postgres', database: path || 'postgres', application_name: 'epitaph' }));
  const reader = new Reader(socket, LONGEST_REPLY);
  for (let isLoggedIn = false; ; isLoggedIn = true) {
    const { type, content } = await readMessage(reader, isLoggedIn ? /[A-Za-z]/ : /[RE]/);
    if (type === 'E') return judgeError(content);
    if (type === 'R' && content.some(Boolean)) return;
    // The server let us in with no password. It would log a lost client unless we end the session properly.
    if (type === 'Z') return void socket.write(TERMINATE);
  }
}

function startupMessage(parameters: Record<string, string>): Buffer {
  const message = Buffer.concat([Buffer.alloc(8), Buffer.from(`${Object.entries(parameters).flat().join('\0')}\0\0`)]);
  message.writeUInt32BE(message.length, 0);
  message.writeUInt32BE(PROTOCOL_3_0, 4);
  return message;
}

async function readMessage(reader: Reader, types: RegExp): Promise<{ type: string; content: Buffer }> {
  const head = await reader.bytes(5);
  const type = head.toString('latin1', 0, 1);
  const length = head.readUInt32BE(1);
  if (!types.test(type) || length < 4 || length > LONGEST_REPLY) throw new Error('not a PostgreSQL reply');
  return { type, content: await reader.bytes(length - 4) };
}

/** The server's own text is not passed on, since it may name the user. */
function judgeError(content: Buffer): void {
  const fields = content.toString('latin1').split('\0');
  const [code = '', text = ''] = ['C', 'M'].map((tag) => fields.find((field) => field.startsWith(tag))?.slice(1));
  if (!/^[0-9A-Z]{5}$/.test(code)) throw new Error('not a PostgreSQL reply');
  if (code === '57P03') throw new Error('starting, recovering or shutting down (57P03)');
  if (code === '53300') throw new Error('too many clients (53300)');
  if (code === POOLER_ERROR) {
    if (/(SSL|TLS) .*required/.test(text)) throw new TlsWanted('the server asks for TLS');
    if (text.startsWith('no more connections')) throw new Error(`too many clients (${code})`);
    if (POOLER_NOT_READY.test(text)) throw new Error(`the connection pooler cannot reach its database (${code})`);
  } else if (NOT_READY.test(code)) throw new Error(`PostgreSQL error ${code}`);
}
