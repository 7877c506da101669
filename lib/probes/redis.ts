import { connectTcp } from '../io/connect.js';
import { Reader } from '../io/reader.js';
import type { Trust } from '../io/tls.js';
import type { ServerProbe } from './probe.js';

const LONGEST_REPLY = 64 * 1024;

export async function check(probe: ServerProbe, context: Trust, signal: AbortSignal): Promise<void> {
  const { scheme, host, port, user, password, settings } = probe;
  const tls = scheme === 'rediss';
  const credentials = password ? [user, password].filter(Boolean) : [];
  const plain = await connectTcp(host, port, signal);
  const socket = tls ? await (await import('../io/tls.js')).secure(plain, host, { ...context, ...settings }) : plain;
  const reader = new Reader(socket, LONGEST_REPLY);
  const ask = async (...words: string[]): Promise<string> => {
    socket.write(`*${words.length}\r\n${words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`).join('')}`);
    const line = await reader.line();
    if (line === undefined) throw new Error('closed without an answer');
    return line;
  };

  // If the password is wrong, or the server wants none, the answer to PING says all that matters.
  if (credentials.length > 0) await ask('AUTH', ...credentials);
  const answer = await ask('PING');
  if (answer === '+PONG') return;
  // Only the code is passed on: the rest of an error may repeat what was sent.
  const code = /^-([A-Z]{2,20})\b/.exec(answer)?.[1];
  if (code === 'NOAUTH' && credentials.length > 0) throw new Error('the password was refused');
  // Redis asks for a login before it says that it is loading, so without a password this answer is the best there is.
  if (code === 'NOAUTH' || code === 'NOPERM') return;
  if (answer.startsWith('-ERR max number of clients')) throw new Error('too many clients');
  throw new Error(code ?? 'not a Redis reply');
}
