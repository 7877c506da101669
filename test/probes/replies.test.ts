// Whatever a server sends, a probe passes or fails with a few plain words, and never repeats the server's text.
import { createServer } from 'node:net';
import fc from 'fast-check';
import t from 'tap';
import { attempt } from '../support/databases.js';
import { listen } from '../support/servers.js';

const SECRET = 'sesame';

/** Pieces of real replies, which random bytes would never come upon, and what a reply has to start with to pass. */
const PROTOCOLS = {
  'http://%/#body=ok': {
    pieces: [
      'HTTP/1.1 200 OK\r\n',
      'HTTP/1.1 200\n\n',
      'HTTP/1.1 100 \n',
      'HTTP/1.1 503 ',
      '\r\n',
      'Transfer-Encoding: chunked\r\n',
      'Content-Length: ',
      '2',
      'ok',
    ],
    passing: /^\s*HTTP\/.*ok/s,
  },
  'redis://%': { pieces: ['+PONG', '-NOAUTH ', '-LOADING ', '-ERR ', '\r\n', '$'], passing: /^(\+PONG|-NOAUTH)/ },
  'postgres://%': {
    pieces: [
      'R\0\0\0\x08\0\0\0\x05',
      'R\0\0\0\x08\0\0\0\0',
      'Z\0\0\0\x05I',
      'E\0\0\0\x12C57P03\0M',
      'E\0\0\0\x0bC28000\0',
      '\0',
    ],
    passing: /^[RE]/,
  },
  'mysql://%': {
    pieces: [
      '\x01\0\0\0\x0a',
      '\x01\0\0\x02\0',
      '\x09\0\0\0\xff\x10\x04',
      '\x03\0\0\x02\xff\x15\x04',
      '\x01\0\0\x02\xfe',
      '\0\0\0\0',
    ],
    passing: /^.{4}[\n\xff]/s,
  },
};

for (const [form, { pieces, passing }] of Object.entries(PROTOCOLS)) {
  t.test(form, async (t) => {
    let reply = '';
    const server = createServer((socket) => socket.resume().end(reply, 'latin1'));
    const probe = form.replace('%', `127.0.0.1:${await listen(t, server)}`);
    const noise = fc.uint8Array({ maxLength: 6 }).map((bytes) => Buffer.from(bytes).toString('latin1'));
    const piece = fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...pieces, SECRET) }, noise);
    const results = new Set();
    const property = fc.asyncProperty(fc.array(piece, { maxLength: 8 }), async (parts) => {
      reply = parts.join('');
      const result = await attempt(probe);
      results.add(result);
      if (result === 'passes') return passing.test(reply);
      // The last words are those of a bug, and of a reader that waits on after the connection has closed.
      return /^[ -~]{3,60}$/.test(result) && !new RegExp(`${SECRET}|undefined|ERR_|timed out`).test(result);
    });
    await t.resolves(fc.assert(property, { seed: 7, numRuns: 300 }));
    t.ok(results.has('passes') && results.size > 2, [...results].join('; '));
  });
}
