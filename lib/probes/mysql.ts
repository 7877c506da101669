// The server counts each handshake that is broken off, and at max_connect_errors it blocks the host, the app included.
// A login that is refused does not count. So the probe completes a login, under a user name of its own, since wrong
// passwords could lock a real account.
import type { Socket } from 'node:net';
import { connectTcp } from '../io/connect.js';
import { Reader } from '../io/reader.js';
import type { ServerProbe } from './probe.js';

const USER = 'epitaph-probe';
const LONGEST_REPLY = 64 * 1024;
const MOST_ROUNDS = 4;
const MOST_UNFINISHED = 32;

const GREETING = 0x0a;
const OK = 0x00;
const SWITCH_METHOD = 0xfe;
const ERROR = 0xff;
const QUIT = Buffer.from([0x01]);
/** LONG_PASSWORD, PROTOCOL_41, SECURE_CONNECTION and PLUGIN_AUTH. */
const CAPABILITIES = 0x1 | 0x200 | 0x8000 | 0x80000;
const UTF8 = 33;

/** These refuse the host, the user, the login method or a connection without TLS. The server itself is up. */
const REFUSED_LOGIN = [1044, 1045, 1130, 1251, 1524, 1698, 1862, 3118, 3159, 4151];
const EXPLANATIONS = new Map([
  [1040, 'too many connections'],
  [1053, 'shutting down'],
  [1129, 'this host is blocked'],
  [3032, 'in offline mode'],
]);

interface Packet {
  sequence: number;
  content: Buffer;
}

/** The handshakes that are under way, the oldest first. */
const unfinished = new Set<AbortController>();

/** A stalled server may accept the connection after the attempt has timed out, so the handshake goes on regardless. */
export async function check({ host, port }: ServerProbe, _context: unknown, signal: AbortSignal): Promise<void> {
  const connection = new AbortController();
  const close = (): void => connection.abort();
  signal.throwIfAborted();
  signal.addEventListener('abort', close);
  const socket = await connectTcp(host, port, connection.signal);
  signal.removeEventListener('abort', close);

  const [oldest] = unfinished.add(connection);
  if (unfinished.size > MOST_UNFINISHED) oldest?.abort();
  try {
    await shakeHands(socket.unref());
  } finally {
    unfinished.delete(connection);
    close();
  }
}

async function shakeHands(socket: Socket): Promise<void> {
  const send = (sequence: number, content: Buffer): void => void socket.write(encode({ sequence, content }));
  const reader = new Reader(socket, LONGEST_REPLY);
  const greeting = await readPacket(reader);
  if (greeting.content[0] === ERROR) return judgeError(greeting.content);
  if (greeting.content[0] !== GREETING) throw new Error('not a MySQL reply');
  send(1, login());
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const { sequence, content } = await readPacket(reader);
    if (content[0] === ERROR) return judgeError(content);
    if (content[0] === OK) return send(0, QUIT);
    send(sequence + 1, noPassword(content));
  }
  throw new Error('a login that never ends');
}

function login(): Buffer {
  const head = Buffer.alloc(32);
  head.writeUInt32LE(CAPABILITIES, 0);
  head.writeUInt32LE(LONGEST_REPLY, 4);
  head.writeUInt8(UTF8, 8);
  return Buffer.concat([head, Buffer.from(`${USER}\0\0mysql_native_password\0`)]);
}

/** The server gives an unknown user the login method of a real one. ed25519 counts an empty answer as a broken handshake. */
function noPassword(request: Buffer): Buffer {
  const method = request[0] === SWITCH_METHOD ? request.toString('latin1', 1).split('\0')[0] : undefined;
  return Buffer.alloc(method === 'client_ed25519' ? 64 : 0);
}

function encode({ sequence, content }: Packet): Buffer {
  const head = Buffer.from([0, 0, 0, sequence]);
  head.writeUIntLE(content.length, 0, 3);
  return Buffer.concat([head, content]);
}

async function readPacket(reader: Reader): Promise<Packet> {
  const head = await reader.bytes(4);
  const length = head.readUIntLE(0, 3);
  if (length > LONGEST_REPLY) throw new Error('not a MySQL reply');
  return { sequence: head.readUInt8(3), content: await reader.bytes(length) };
}

function judgeError(content: Buffer): void {
  if (content.length < 3) throw new Error('not a MySQL reply');
  const code = content.readUInt16LE(1);
  if (!REFUSED_LOGIN.includes(code)) throw new Error(`${EXPLANATIONS.get(code) ?? 'MySQL error'} (${code})`);
}
