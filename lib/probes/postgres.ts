import type { PostgresProbe } from '../config/services.js';
import { connectTcp } from '../io/connect.js';
import { Reader } from '../io/reader.js';

const PROTOCOL_3_0 = 0x30000;
const LONGEST_REPLY = 64 * 1024;
const TERMINATE = Buffer.from('X\0\0\0\x04');
/** Connection trouble, which is how a pooler says that it has no server; too many clients; starting or stopping. */
const NOT_READY = /^(08|53|57)/;

/**
 * Begins a login. A server that is not taking queries says so before it looks at the user, so a request for a password
 * is a pass, and so is an unknown user or database.
 */
export async function check({ host, port, user, database }: PostgresProbe, signal: AbortSignal): Promise<void> {
  const socket = await connectTcp(host, port, signal);
  socket.write(startupMessage({ user, database, application_name: 'epitaph' }));
  const reader = new Reader(socket, LONGEST_REPLY);
  for (let isLoggedIn = false; ; isLoggedIn = true) {
    const { type, content } = await readMessage(reader, isLoggedIn ? /[A-Za-z]/ : /[RE]/);
    if (type === 'E') return judgeError(content);
    if (type === 'R' && content.some(Boolean)) return;
    // Let in with no password, we leave in good form, or the server would log a lost client.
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
  const code = /(?:^|\0)C([0-9A-Z]{5})\0/.exec(content.toString('latin1'))?.[1];
  if (code === undefined) throw new Error('not a PostgreSQL reply');
  if (code === '57P03') throw new Error('starting, recovering or shutting down (57P03)');
  if (code === '53300') throw new Error('too many clients (53300)');
  if (NOT_READY.test(code)) throw new Error(`PostgreSQL error ${code}`);
}
